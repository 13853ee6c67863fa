#include "compare/loader.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "checkpoint/checkpoint.h"
#include "compare/loss_curve.h"
#include "compare/weight_distance.h"
#include "host/cores.h"
#include "io/atomic_file.h"
#include "lockstep/error.h"
#include "results/earlier_run.h"
#include "results/manifest.h"

namespace lockstep::compare {
namespace {

constexpr int kMaxLoaderThreads = 8;  // each holds a whole checkpoint, twice
constexpr size_t kRunsKeptInDetail = 64;

/// Weights files already found to match a hash. A healthy fleet's files are the same byte for byte,
/// and comparing bytes is many times as fast as hashing them.
class VerifiedFiles {
 public:
  /// The norm of the weights, if these are the bytes that were found to have this hash.
  std::optional<double> find(const std::string& hash, const std::string& bytes) {
    std::unique_lock lock(mutex_);
    const auto found = files_by_hash_.find(hash);
    const File* known = found == files_by_hash_.end() ? nullptr : &found->second;
    lock.unlock();  // entries are never changed or removed
    return known != nullptr && known->bytes == bytes ? std::optional(known->norm) : std::nullopt;
  }

  void add(const std::string& hash, std::string bytes, double norm) {
    const std::lock_guard lock(mutex_);
    if (bytes.size() <= room_ && !files_by_hash_.contains(hash)) {
      room_ -= bytes.size();
      files_by_hash_.emplace(hash, File{std::move(bytes), norm});
    }
  }

 private:
  struct File {
    std::string bytes;
    double norm;
  };

  std::mutex mutex_;
  std::map<std::string, File> files_by_hash_;
  size_t room_ = size_t{256} << 20;
};

/// The Python tool records no hash, so the norm is all that ties its files to its manifest.
std::optional<Finding> check_norm(const std::filesystem::path& file, const ModelRecord& model,
                                  double norm) {
  constexpr double kSameSum = 1e-6;  // both are sums in float64
  if (std::isnan(model.final_weight_norm) ||
      relative_difference(norm, model.final_weight_norm) <= kSameSum) {
    return std::nullopt;
  }
  return Finding{
      Verdict::kDiffer,
      fmt::format(
          "has weights of norm {:.8g}, which contradict its final_weight_norm of {:.8g}: {}", norm,
          model.final_weight_norm, file.string())};
}

/// Fills in the model's hash if it has none, and returns what is wrong with the file.
std::optional<Finding> inspect_weights(const std::filesystem::path& file, LoadedModel& model,
                                       VerifiedFiles& verified) {
  try {
    std::string bytes = io::read_file(file, checkpoint::kMaxCheckpointBytes);
    if (const auto norm = verified.find(model.weights_hash, bytes)) {
      return check_norm(file, model.record, *norm);
    }
    const Weights weights = checkpoint::parse_weights(bytes, file);
    const std::string hash = weights_sha256(weights);
    if (!model.weights_hash.empty() && hash != model.weights_hash) {
      return Finding{Verdict::kDiffer,
                     "has weights that do not match their hash (weights_sha256): " + file.string()};
    }
    if (weights.model.empty() || !all_finite(weights)) {
      return Finding{Verdict::kDiffer,
                     "failed: its weights are empty or not finite: " + file.string()};
    }
    model.weights_hash = hash;
    const double norm = weight_norm(weights);
    verified.add(hash, std::move(bytes), norm);
    return check_norm(file, model.record, norm);
  } catch (const Error& error) {
    const std::string problem = model.weights_hash.empty()
                                    ? "has unreadable weights: "
                                    : "has weights that cannot be checked against their hash: ";
    return Finding{Verdict::kUnreadable, problem + error.what()};
  }
}

/// Raw timings and the layers of passed checks are most of a manifest, and a fleet's would not fit
/// in memory.
void drop_details(LoadedModel& model) {
  if (model.record.speed) {
    model.record.speed->samples = std::vector<double>();
  }
  if (model.checked && model.record.verification) {
    for (PathCheck& check : model.record.verification->checks) {
      check.layers = std::vector<LayerError>();
    }
  }
}

/// Keeps the run's own list of what was requested, against which a misspelt name shows.
LoadedRun examine_only(const std::string& path, RunRecord record,
                       const std::vector<std::string>& only) {
  std::vector<std::string> requested = std::exchange(record.requested, only);
  std::erase_if(record.models, [&](const ModelRecord& model) {
    if (std::ranges::count(requested, model.name) == 0) {
      requested.push_back(model.name);
    }
    const bool unwanted = std::ranges::count(only, model.name) == 0;
    if (unwanted && !model.error.empty()) {
      record.warnings.push_back(
          fmt::format("--only leaves out {}, which failed: {}", model.name, model.error));
    }
    return unwanted;
  });
  LoadedRun run = examine_run(path, std::move(record));
  run.record.requested = std::move(requested);
  return run;
}

LoadedRun load_run(const std::string& path, const std::vector<std::string>& only, bool keep_details,
                   VerifiedFiles& verified) {
  const std::filesystem::path manifest_file = results::manifest_file_of(path);
  LoadedRun run;
  run.path = path;
  try {
    run =
        only.empty() ? examine_run(path, read_run(path)) : examine_only(path, read_run(path), only);
    for (LoadedModel& model : run.models) {
      const std::filesystem::path file =
          manifest_file.parent_path() / model.record.name / results::kWeightsFile;
      if (!model.fault && results::is_folder_name(model.record.name) && results::is_present(file)) {
        model.fault = inspect_weights(file, model, verified);
        model.weights_file = model.fault ? "" : file;
      }
      if (!keep_details) {
        drop_details(model);
      }
    }
    if (!keep_details && run.record.diagnosis) {
      run.record.diagnosis->readings = std::vector<SensorReading>();
    }
  } catch (const std::exception& error) {  // running out of memory, too, spoils only this run
    run.models.clear();
    run.fault = {Verdict::kUnreadable, error.what()};
  }
  run.manifest_file = manifest_file;
  return run;
}

}  // namespace

std::vector<LoadedRun> load_runs(const std::vector<std::string>& paths,
                                 const std::vector<std::string>& only) {
  std::vector<LoadedRun> runs(paths.size());
  VerifiedFiles verified;
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < runs.size(); i = next++) {
      runs[i] = load_run(paths[i], only, i < kRunsKeptInDetail, verified);
    }
  };
  std::vector<std::thread> threads(std::min(host::usable_cores(), kMaxLoaderThreads));
  for (std::thread& thread : threads) {
    thread = std::thread(work);
  }
  for (std::thread& thread : threads) {
    thread.join();
  }
  return runs;
}

}  // namespace lockstep::compare
