#include "report/reports.h"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "report/escape.h"
#include "support/sample_comparison.h"
#include "support/text_assertions.h"

namespace lockstep::testing {
namespace {

std::vector<std::string> terminal_lines(const compare::Comparison& comparison) {
  std::istringstream text(report::terminal_report(comparison, false));
  std::vector<std::string> lines;
  for (std::string line; std::getline(text, line);) {
    lines.push_back(line);
  }
  return lines;
}

TEST(Reports, EveryFaultFailsInEveryFormatWhateverItIsComparedWith) {
  const StoredRun good = sample_run();
  for (const auto& [reported, apply] : faults()) {
    StoredRun bad = sample_run();
    apply(bad);
    for (const auto& runs : std::vector<std::vector<StoredRun>>{
             {bad}, {good, bad}, {bad, good}, {bad, bad}, {good, bad, good}, {bad, bad, bad}}) {
      SCOPED_TRACE(std::string(reported) + " among " + std::to_string(runs.size()));
      const compare::Comparison comparison = compare_records(runs);
      EXPECT_EQ(words_of(comparison.verdict).exit_code, 1);
      EXPECT_TRUE(terminal_lines(comparison).back().starts_with("Verdict: differ (fail)"));
      EXPECT_EQ(nlohmann::json::parse(report::json_report(comparison))["verdict"], "differ");
      EXPECT_TRUE(contains(report::junit_report(comparison), "<failure"));
      EXPECT_TRUE(contains(report::csv_report(comparison), "\"differ\""));
      for (const auto render : {report::markdown_report, report::json_report, report::junit_report,
                                report::html_report}) {
        EXPECT_TRUE(contains(render(comparison), reported));
      }
    }
  }
}

TEST(Reports, TheTerminalFitsWhateverTheNames) {
  for (const size_t length : {1, 22, 60, 99, 100, 101, 500}) {
    StoredRun run = sample_run({std::string(length, 'm'), "gru"});
    StoredRun other = run;
    other.device_name = std::string(length, 'd');
    other.models[1].error = std::string(length, 'e') + " and\nmore";
    for (const auto& runs :
         std::vector<std::vector<StoredRun>>{{other}, {run, other}, {run, run, other}}) {
      for (const std::string& line : terminal_lines(compare_records(runs))) {
        EXPECT_LE(line.size(), report::kTerminalColumns) << line;
      }
    }
  }
}

TEST(Escape, SpellsOutWhatWouldDriveATerminal) {
  EXPECT_EQ(report::printable("a\x1b[2J\r\nb é"), "a\\u001b[2J\\u000d b é");
  EXPECT_EQ(report::printable("\xFF"), "\uFFFD");
}

TEST(Escape, KeepsMarkupAsText) {
  EXPECT_EQ(report::escape_xml(R"(<a b="c">&)"), "&lt;a b=&quot;c&quot;&gt;&amp;");
  EXPECT_EQ(report::escape_markdown(R"(a|b\| <i> *c* [d](e) _f_ g_h)"),
            R"(a\|b\\\| &lt;i&gt; \*c\* \[d\](e) \_f\_ g_h)");
  EXPECT_EQ(report::escape_markdown("1. x"), "1\\. x");
}

TEST(Escape, NoSpreadsheetTakesANameForAFormula) {
  EXPECT_EQ(report::escape_csv(R"(a,"b")"), R"("a,""b""")");
  for (const std::string formula : {"=1", "+1", "-1", "@a", " =1"}) {
    EXPECT_EQ(report::escape_csv(formula), "\"'" + formula + '"');
  }
}

}  // namespace
}  // namespace lockstep::testing
