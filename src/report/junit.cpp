#include <fmt/format.h>

#include <map>

#include "report/escape.h"
#include "report/reports.h"

namespace lockstep::report {
namespace {

/// Whatever makes `compare` exit with other than 0 is a failure or an error, never a skip: a
/// dashboard must not be green where the gate is not.
std::string_view junit_element(compare::Verdict verdict, bool left_out) {
  if (left_out || verdict == compare::Verdict::kUnchecked) {
    return "skipped";
  }
  if (compare::is_pass(verdict)) {
    return "system-out";
  }
  return compare::exit_code(verdict) == 1 ? "failure" : "error";
}

class JunitSuite {
 public:
  void add(std::string_view kind, const std::string& name, const compare::Finding& finding,
           bool left_out = false) {
    const std::string_view element = junit_element(finding.verdict, left_out);
    const std::string message =
        escape_xml(fmt::format("{}: {}", compare::name_of(finding.verdict), finding.reason));
    const std::string attribute = element == "system-out" ? "" : " message=\"" + message + '"';
    cases_ += fmt::format(
        "    <testcase classname=\"lockstep.{0}\" name=\"{1}\">\n      <{2}{3}>{4}</{2}>\n    "
        "</testcase>\n",
        kind, escape_xml(name), element, attribute, message);
    ++counts_[element];
    ++total_;
  }

  bool has_failure() const { return counts_.contains("failure") || counts_.contains("error"); }

  std::string text() {
    const std::string totals =
        fmt::format(R"(name="lockstep" tests="{}" failures="{}" errors="{}")", total_,
                    counts_["failure"], counts_["error"]);
    return fmt::format(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {0}>\n  <testsuite {0} "
        "skipped=\"{1}\">\n"
        "{2}  </testsuite>\n</testsuites>\n",
        totals, counts_["skipped"], cases_);
  }

 private:
  std::string cases_;
  std::map<std::string_view, size_t> counts_;
  size_t total_ = 0;
};

}  // namespace

std::string junit_report(const compare::Comparison& comparison) {
  JunitSuite suite;
  if (comparison.mode == compare::Mode::kFleet) {
    for (size_t run = 0; run < comparison.runs.size(); ++run) {
      suite.add("runs", comparison.runs[run].path, comparison.run_outcomes[run].finding);
    }
  } else {
    for (const compare::ModelOutcome& model : comparison.models) {
      const compare::Judgement& judgement = model.judgement;
      suite.add("models", model.name, {judgement.verdict, judgement.reason}, judgement.left_out);
    }
  }
  for (size_t i = 0; i < comparison.findings.size(); ++i) {
    suite.add("findings", fmt::format("finding {}", i + 1), comparison.findings[i]);
  }
  if (compare::exit_code(comparison.verdict) != 0 && !suite.has_failure()) {
    suite.add("findings", "verdict", {comparison.verdict, comparison.summary});
  }
  return suite.text();
}

}  // namespace lockstep::report
