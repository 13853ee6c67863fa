#include <fmt/format.h>

#include <map>

#include "report/actions.h"
#include "report/conclusion.h"
#include "report/escape.h"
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
  return words_of(verdict).exit_code == 1 ? "failure" : "error";
}

class JunitSuite {
 public:
  void add(std::string_view kind, const std::string& name, Verdict verdict,
           const std::string& reason, bool left_out = false) {
    const std::string_view element = junit_element(verdict, left_out);
    const std::string cause = cause_words(verdict);
    const std::string message =
        escape_xml(fmt::format("{}: {}{}", words_of(verdict).name, reason,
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
  const bool by_run = comparison.layout == Layout::kFleet;
  for (size_t run = 0; by_run && run < comparison.runs.size(); ++run) {
    const RunRow& row = comparison.rows[run];
    if (!comparison.runs[run].asked && !row.outlier) continue;
    suite.add("runs", comparison.runs[run].path, row.verdict,
              finding_text(comparison, {.what = {.message = row.reason}, .run = run}));
  }
  for (const ItemColumn& column : comparison.columns) {
    const Cell& cell = column.gravest;
    if (!by_run) suite.add("models", column.name, cell.verdict, cell.reason, cell.left_out);
  }
  size_t number = 0;
  for (const Finding& finding : comparison.findings) {
    const bool has_its_case = finding.topic == Finding::Topic::kCells || (by_run && finding.run);
    if (has_its_case || !is_failure(finding.what.verdict)) continue;
    suite.add("findings", fmt::format("finding {}", ++number), finding.what.verdict,
              finding_text(comparison, finding));
  }
  if (is_failure(comparison.verdict) && !suite.has_failure()) {
    suite.add("findings", "verdict", comparison.verdict, tally(comparison));
  }
  return suite.text();
}

}  // namespace lockstep::report
