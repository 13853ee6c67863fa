#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cerrno>
#include <cmath>
#include <csignal>
#include <cstdlib>
#include <iostream>

#include "cli/parse_arguments.h"
#include "compare/comparison.h"
#include "core/version.h"
#include "lockstep/error.h"
#include "report/escape.h"
#include "report/report_files.h"
#include "report/reports.h"

namespace lockstep::cli {
namespace {

constexpr int kBadUsage = 2;

constexpr const char* kDescription = "Says whether training runs are right, and how fast they are.";

constexpr const char* kFooter =
    "Examples:\n"
    "  @compare run                        check one run\n"
    "  @compare mac cuda                   hold two runs to each other\n"
    "  @compare job --html fleet.html      find the bad machines in a directory of runs\n"
    "  @compare --baseline accepted tonight   hold each card to its own past\n"
    "  @compare old new --strict --max-slowdown 10    gate a change in CI\n"
    "\n"
    "A FILE of - is standard output.\n"
    "Exit codes: 0 pass, 1 fail, 2 unreadable or bad usage, 3 not comparable.";

struct Request {
  std::vector<std::string> runs;
  compare::CompareOptions options;
};

struct ReportFlag {
  const char* flag;
  std::string (*render)(const compare::Comparison&);
  const char* help;
};

constexpr auto kReportFlags = std::to_array<ReportFlag>({
    {"--out", report::markdown_report, "Write the report as Markdown"},
    {"--json", report::json_report, "Write the verdicts and figures as JSON"},
    {"--csv", report::csv_report, "Write the table as CSV"},
    {"--html", report::html_report, "Write one self-contained page with charts"},
    {"--junit", report::junit_report, "Write JUnit XML for a CI dashboard"},
    {"--prometheus", report::prometheus_report, "Write a textfile for node_exporter"},
});

/// Also after bad usage, so that yesterday's pass does not stay in their files.
std::vector<report::ReportFile> reports_asked_for(const CLI::App& app) {
  std::vector<report::ReportFile> reports;
  for (const auto& [flag, render, help] : kReportFlags) {
    for (const std::string& path : app.get_option(flag)->results()) {
      if (!path.empty() && !path.starts_with("--")) reports.push_back({flag, path, render});
    }
  }
  return reports;
}

double parse_percent(const std::string& flag, const std::string& text) {
  char* end = nullptr;
  const double percent = std::strtod(text.c_str(), &end);
  const std::string_view rest = end;
  if (end == text.c_str() || !(rest.empty() || rest == "%") || !std::isfinite(percent) ||
      percent < 0) {
    throw Error(flag + " takes a percentage of 0 or more, not '" + text + "'");
  }
  return percent;
}

std::vector<std::string> parse_names(const std::string& text) {
  std::vector<std::string> names = CLI::detail::split(text, ',');
  for (std::string& name : names) {
    CLI::detail::trim(name);
  }
  std::erase(names, "");
  if (names.empty()) {
    throw Error("--only needs the name of a model");
  }
  return names;
}

void declare_flags(CLI::App& app, Request& request) {
  const BuildRecord build = build_record();
  app.set_version_flag("--version",
                       "Lockstep compare " + build.version + " (" + build.git_commit + ")");
  app.footer(kFooter);
  app.add_option("RUN", request.runs, "A run, its manifest.json, or a folder of runs")
      ->type_name("");
  app.add_option("--baseline", request.options.baseline,
                 "Hold every RUN to this trusted run, or fleet")
      ->type_name("RUN")
      ->check(
          [](const std::string& path) { return path.empty() ? "needs the path of a run" : ""; });
  app.add_flag("--strict", request.options.strict, "Fail on weak evidence too");
  app.add_option_function<std::string>(
         "--only",
         [&request](const std::string& text) { request.options.only = parse_names(text); },
         "Judge only these models")
      ->type_name("A,B");
  for (const auto& [flag, render, help] : kReportFlags) {
    app.add_option(flag)->description(help)->type_name("FILE")->check(
        [](const std::string& path) { return path.empty() ? "needs a file name" : ""; });
  }
  app.add_option_function<std::string>(
         "--max-slowdown",
         [&request](const std::string& text) {
           request.options.max_slowdown = parse_percent("--max-slowdown", text);
         },
         "Fail a run that is this much slower")
      ->type_name("PERCENT");
  app.add_option_function<std::string>(
         "--noise",
         [&request](const std::string& text) {
           request.options.noise = parse_percent("--noise", text);
         },
         "How much healthy runs differ in speed")
      ->type_name("PERCENT");
}

bool wants_colour() {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets any
    return std::string_view(value == nullptr ? "" : value);
  };
  return ::isatty(STDOUT_FILENO) != 0 && variable("NO_COLOR").empty() && variable("TERM") != "dumb";
}

void complain(const std::string& message) {
  std::cerr << "compare: " << report::printable(message) << '\n';
}

int compare_main(int argc, char** argv) {
  Request request;
  CLI::App app(kDescription, "compare");
  declare_flags(app, request);
  compare::Comparison comparison;
  try {
    if (!parse_arguments(app, argc, argv)) return 0;
    // Not left to CLI11, which would say this of a mistyped flag too.
    if (request.runs.empty()) throw Error("RUN is required; see --help");
    comparison = compare::compare_paths(request.runs, request.options);
  } catch (const std::exception& error) {
    complain(error.what());
    compare::add_own_failure(comparison, error.what());
  }
  const std::vector<report::ReportFile> reports = reports_asked_for(app);
  std::vector<std::string> inputs = app.get_option("RUN")->results();
  std::ranges::copy(app.get_option("--baseline")->results(), std::back_inserter(inputs));
  const std::vector<std::string> errors = report::write_reports(reports, comparison, inputs);
  std::ranges::for_each(errors, complain);
  for (const compare::LoadedRun& run : comparison.runs) {
    if (!run.readable() && comparison.layout != compare::Layout::kFleet)
      complain(run.failures[0].message);
  }
  std::string shown =
      comparison.runs.empty() ? "" : report::terminal_report(comparison, wants_colour());
  for (const report::ReportFile& report : reports) {
    if (report.path == report::kStandardOutput) shown = report.render(comparison);
  }
  // A reader that stops early, as `head` does, must not change the verdict's exit code.
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  if (!(std::cout << shown << std::flush) && errno != EPIPE)
    throw Error("cannot write to standard output");
  return errors.empty() ? words_of(comparison.verdict).exit_code : kBadUsage;
}

}  // namespace
}  // namespace lockstep::cli

int main(int argc, char** argv) {
  try {
    return lockstep::cli::compare_main(argc, argv);
  } catch (const std::exception& error) {
    lockstep::cli::complain(error.what());
    return lockstep::cli::kBadUsage;
  }
}
