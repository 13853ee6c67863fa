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

constexpr const char* kDescription =
    "Says whether training runs are right, and how fast they are. One run gives a scorecard.\n"
    "Two give a verdict. More, or a directory of runs, are searched for machines that stand out.";

constexpr const char* kFooter =
    "A FILE of - is standard output.\n"
    "Exit: 0 pass; 1 differ, failed or too slow; 2 unreadable or bad usage; 3 not comparable.";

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

void declare_flags(CLI::App& app, Request& request) {
  const BuildRecord build = build_record();
  app.set_version_flag("--version",
                       "Lockstep compare " + build.version + " (" + build.git_commit + ")");
  app.footer(kFooter);
  app.add_option("RUN", request.runs,
                 "A result directory, its manifest.json, or a directory of them")
      ->required();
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
  app.add_option_function<std::string>(
         "--max-slowdown",
         [&request](const std::string& text) {
           request.options.max_slowdown = parse_percent("--max-slowdown", text);
         },
         "Fail if the right run's steps take this much longer, beyond noise")
      ->type_name("PERCENT");
  app.add_option_function<std::string>(
         "--noise",
         [&request](const std::string& text) {
           request.options.noise = parse_percent("--noise", text);
         },
         "How much identical runs differ in speed; default: 35 on a CPU, 15 on a GPU")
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
  CLI::App app(kDescription);
  declare_flags(app, request);
  return parse_arguments(app, argc, argv) ? run_compare(request) : 0;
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
