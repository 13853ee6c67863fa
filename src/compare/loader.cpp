#include "compare/loader.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "checkpoint/checkpoint.h"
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
  bool contains(const std::string& hash, const std::string& bytes) {
    std::unique_lock lock(mutex_);
    const auto found = bytes_by_hash_.find(hash);
    const std::string* known = found == bytes_by_hash_.end() ? nullptr : &found->second;
    lock.unlock();  // entries are never changed or removed
    return known != nullptr && *known == bytes;
  }

  void add(const std::string& hash, std::string bytes) {
    const std::lock_guard lock(mutex_);
    if (bytes.size() <= room_ && !bytes_by_hash_.contains(hash)) {
      room_ -= bytes.size();
      bytes_by_hash_.emplace(hash, std::move(bytes));
    }
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::string> bytes_by_hash_;
  size_t room_ = size_t{256} << 20;
};

/// Fills in the model's hash if it has none, and returns what is wrong with the file.
std::optional<Finding> inspect_weights(const std::filesystem::path& file, LoadedModel& model,
                                       VerifiedFiles& verified) {
  try {
    std::string bytes = io::read_file(file, checkpoint::kMaxCheckpointBytes);
    if (verified.contains(model.weights_hash, bytes)) {
      return std::nullopt;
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
    verified.add(hash, std::move(bytes));
    return std::nullopt;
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

LoadedRun load_run(const std::string& path, bool keep_details, VerifiedFiles& verified) {
  const std::filesystem::path manifest_file = results::manifest_file_of(path);
  LoadedRun run;
  run.path = path;
  try {
    run = examine_run(path, read_run(path));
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
  } catch (const std::exception& error) {  // running out of memory, too, spoils only this run
    run.models.clear();
    run.fault = {Verdict::kUnreadable, error.what()};
  }
  run.manifest_file = manifest_file;
  return run;
}

}  // namespace

std::vector<LoadedRun> load_runs(const FoundRuns& found) {
  std::vector<LoadedRun> runs(found.paths.size());
  VerifiedFiles verified;
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < runs.size(); i = next++) {
      runs[i] = load_run(found.paths[i], i < kRunsKeptInDetail, verified);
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
