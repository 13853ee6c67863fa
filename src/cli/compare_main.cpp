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
    "  @compare --baseline good nightly    find the first run that went wrong\n"
    "  @compare old new --strict --max-slowdown 10    gate a change in CI\n"
    "\n"
    "A FILE of - is standard output.\n"
    "Exit codes: 0 pass, 1 fail, 2 unreadable or bad usage, 3 not comparable.";

struct Request {
  std::vector<std::string> runs;
  compare::CompareOptions options;
  std::vector<report::ReportFile> reports;
};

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
  app.add_option("--baseline", request.options.baseline, "Hold every RUN to this trusted run")
      ->type_name("RUN")
      ->check(
          [](const std::string& path) { return path.empty() ? "needs the path of a run" : ""; });
  app.add_flag("--strict", request.options.strict, "Fail on any gap in the evidence");
  app.add_option_function<std::string>(
         "--only",
         [&request](const std::string& text) { request.options.only = parse_names(text); },
         "Judge only these models")
      ->type_name("A,B");
  const auto add_report = [&](const char* flag, auto* render, const char* help) {
    const auto take = [&request, flag, render](const std::string& path) {
      if (path.empty()) {
        throw Error(std::string(flag) + " needs a file name");
      }
      request.reports.push_back({flag, path, render});
    };
    app.add_option_function<std::string>(flag, take, help)->type_name("FILE");
  };
  add_report("--out", report::markdown_report, "Write the report as Markdown");
  add_report("--json", report::json_report, "Write the verdicts and figures as JSON");
  add_report("--csv", report::csv_report, "Write the table as CSV");
  add_report("--html", report::html_report, "Write one self-contained page with charts");
  add_report("--junit", report::junit_report, "Write JUnit XML for a CI dashboard");
  add_report("--prometheus", report::prometheus_report, "Write a textfile for node_exporter");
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

int run_compare(const Request& request) {
  const compare::Comparison comparison = compare::compare_paths(request.runs, request.options);
  report::check_report_files(request.reports, comparison.runs);
  int code = compare::exit_code(comparison.verdict);
  std::string shown = report::terminal_report(comparison, wants_colour());
  for (const report::ReportFile& report : request.reports) {
    try {
      if (report.path == report::kStandardOutput) {
        shown = report.render(comparison);
      } else {
        report::write_report_file(report.path, report.render(comparison));
      }
    } catch (const Error& error) {  // the other reports and the verdict are still worth having
      complain(error.what());
      code = kBadUsage;
    }
  }
  for (const compare::LoadedRun& run : comparison.runs) {
    if (run.fault && !run.readable() && comparison.mode != compare::Mode::kFleet) {
      complain(run.fault->reason);
    }
  }
  // A reader that stops early, as `head` does, must not change the verdict's exit code.
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  if (!(std::cout << shown << std::flush) && errno != EPIPE) {
    throw Error("cannot write to standard output");
  }
  return code;
}

int compare_main(int argc, char** argv) {
  Request request;
  CLI::App app(kDescription, "compare");
  declare_flags(app, request);
  if (!parse_arguments(app, argc, argv)) return 0;
  // Not left to CLI11, which would say this of a mistyped flag too.
  if (request.runs.empty()) throw Error("RUN is required; see --help");
  return run_compare(request);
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
