#include "report/report_files.h"

#include <algorithm>
#include <map>

#include "io/atomic_file.h"
#include "lockstep/error.h"
#include "results/earlier_run.h"

namespace lockstep::report {
namespace {

namespace fs = std::filesystem;

/// The names are refused anywhere, since they may belong to a run that is not being compared.
bool has_a_results_name(const fs::path& file) {
  const std::string name = file.filename().string();
  return name == results::kManifestFile ||
         std::count(results::kModelFiles.begin(), results::kModelFiles.end(), name) > 0;
}

/// Catches inputs under other names: a renamed manifest, or the target of a link.
bool is_an_input(const fs::path& file, const Comparison& comparison,
                 const std::vector<std::string>& inputs) {
  std::error_code absent;
  const auto is_it = [&](const fs::path& other) { return fs::equivalent(file, other, absent); };
  const auto is_read_from = [&](const LoadedRun& run) {
    return is_it(run.manifest_file) ||
           std::ranges::any_of(run.manifest.items, [&](const Item& item) {
             return is_it(run.folder() / item.name / results::kWeightsFile);
           });
  };
  return fs::is_regular_file(file, absent) &&
         (std::ranges::any_of(inputs, is_it) || std::ranges::any_of(comparison.runs, is_read_from));
}

}  // namespace

std::vector<std::string> write_reports(std::vector<ReportFile> reports, Comparison& comparison,
                                       const std::vector<std::string>& inputs) {
  std::map<fs::path, std::string> flags;
  for (auto report = reports.begin(); report != reports.end(); ++report) {
    try {
      std::error_code unresolved;  // writing reports whatever is wrong with the path
      fs::path file = fs::weakly_canonical(fs::absolute(report->path, unresolved), unresolved);
      file = unresolved ? fs::path(report->path) : file;
      if (has_a_results_name(report->path) || has_a_results_name(file) ||
          is_an_input(file, comparison, inputs)) {
        throw Error(
            report->flag + " " + report->path +
            " would overwrite an input, or be taken for a run's own file; choose another name");
      }
      if (const auto [earlier, is_new] = flags.emplace(file, report->flag); !is_new) {
        throw Error(earlier->second + " and " + report->flag + " both name " + report->path);
      }
      if (report->path == kStandardOutput) continue;
      fs::create_directories(fs::path(report->path).parent_path(), unresolved);
      io::write_file_atomically(report->path, report->render(comparison));
    } catch (const Error& error) {
      compare::add_own_failure(comparison, error.what());
      reports.erase(report);
      std::vector<std::string> errors = write_reports(std::move(reports), comparison, inputs);
      errors.insert(errors.begin(), error.what());
      return errors;
    }
  }
  return {};
}

}  // namespace lockstep::report
