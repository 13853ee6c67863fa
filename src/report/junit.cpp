#include <fmt/format.h>

#include <map>

#include "report/conclusion.h"
#include "report/escape.h"
#include "report/machines.h"
#include "report/reports.h"

namespace lockstep::report {
namespace {

/// Whatever makes `compare` exit with other than 0 is a failure or an error, never a skip: a
/// dashboard must not be green where the gate is not.
std::string_view junit_element(Verdict verdict, bool left_out) {
  if (left_out || verdict == Verdict::kUnchecked) {
    return "skipped";
  }
  if (is_pass(verdict)) {
    return "system-out";
  }
  return exit_code(verdict) == 1 ? "failure" : "error";
}

class JunitSuite {
 public:
  void add(std::string_view kind, const std::string& name, const Finding& finding,
           bool left_out = false) {
    const std::string_view element = junit_element(finding.verdict, left_out);
    const std::string cause = cause_words(cause_of(finding));
    const std::string message =
        escape_xml(fmt::format("{}: {}{}", name_of(finding.verdict), finding.reason,
                               cause.empty() ? "" : " (cause: " + cause + ")"));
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

std::string junit_report(const Comparison& comparison) {
  JunitSuite suite;
  if (comparison.mode == Mode::kFleet) {
    for (size_t run = 0; run < comparison.runs.size(); ++run) {
      Finding finding = comparison.run_outcomes[run].finding;
      finding.run = run;
      finding.reason = finding_text(comparison, finding);
      suite.add("runs", comparison.runs[run].path, finding);
    }
  } else {
    for (const ModelOutcome& model : comparison.models) {
      const Judgement& judgement = model.judgement;
      suite.add("models", model.name, finding_of(judgement), judgement.left_out);
    }
  }
  size_t number = 0;
  for (Finding finding : comparison.findings) {
    if (comparison.mode != Mode::kFleet || !finding.run) {
      finding.reason = finding_text(comparison, finding);
      suite.add("findings", fmt::format("finding {}", ++number), finding);
    }
  }
  if (exit_code(comparison.verdict) != 0 && !suite.has_failure()) {
    suite.add("findings", "verdict", {comparison.verdict, comparison.summary, comparison.cause});
  }
  return suite.text();
}

}  // namespace lockstep::report
