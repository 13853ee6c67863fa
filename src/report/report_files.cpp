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
bool is_an_input(const fs::path& file, const std::vector<LoadedRun>& runs) {
  std::error_code absent;
  const auto is_read_from = [&](const LoadedRun& run) {
    return fs::equivalent(file, run.manifest_file, absent) ||
           std::any_of(run.models.begin(), run.models.end(), [&](const LoadedModel& model) {
             return fs::equivalent(
                 file, run.manifest_file.parent_path() / model.record.name / results::kWeightsFile,
                 absent);
           });
  };
  return results::is_present(file) && std::any_of(runs.begin(), runs.end(), is_read_from);
}

}  // namespace

void check_report_files(const std::vector<ReportFile>& reports,
                        const std::vector<LoadedRun>& runs) {
  std::map<fs::path, std::string> flags;
  for (const ReportFile& report : reports) {
    std::error_code unresolved;  // writing reports whatever is wrong with the path
    fs::path file = fs::weakly_canonical(fs::absolute(report.path, unresolved), unresolved);
    file = unresolved ? fs::path(report.path) : file;
    if (has_a_results_name(report.path) || has_a_results_name(file) || is_an_input(file, runs)) {
      throw Error(
          report.flag + " " + report.path +
          " would overwrite an input, or be taken for a run's own file; choose another name");
    }
    const auto [earlier, is_new] = flags.emplace(file, report.flag);
    if (!is_new) {
      throw Error(earlier->second + " and " + report.flag + " both name " + report.path);
    }
  }
}

void write_report_file(const std::string& path, const std::string& text) {
  std::error_code ignored;  // writing reports it
  fs::create_directories(fs::path(path).parent_path(), ignored);
  io::write_file_atomically(path, text);
}

}  // namespace lockstep::report
