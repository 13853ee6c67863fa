#include "lockstep/run.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/stopwatch.h"
#include "core/text.h"
#include "device/determinism.h"
#include "device/device.h"
#include "host/float_mode.h"
#include "host/limits.h"
#include "host/memory_cap.h"
#include "lockstep/error.h"
#include "measure/timing_watch.h"
#include "ranks/identity.h"
#include "ranks/launch.h"
#include "results/failures.h"
#include "results/run_directory.h"
#include "run/burn_in.h"
#include "run/out_of_memory.h"
#include "run/preparation.h"
#include "run/provenance.h"

namespace lockstep {
namespace run {
namespace {

// A pass can take milliseconds, and a burn-in days.
constexpr double kBurnInReportSeconds = 10;

constexpr int kMostShifts = 1 << 20;  // far more than any device has multiprocessors

// Of the host's free memory. The rest is for page tables, and for others' needs meanwhile.
constexpr double kUsableShareOfMemory = 0.95;

void add_warning(std::vector<std::string>& warnings, const std::string& warning) {
  if (std::ranges::count(warnings, warning) == 0) warnings.push_back(warning);
}

class ZooRun {
 public:
  ZooRun(const RunSettings& settings, RunObserver& observer)
      : settings_(settings),
        observer_(observer),
        prepared_(prepare_run(settings, observer)),
        record_(prepared_.record),
        directory_(ranks::result_directory(settings), settings.resume),
        watch_(*prepared_.nvml,
               record_.device == "cpu" ? static_cast<int>(record_.machine.threads) : 1) {}

  RunRecord run() {
    keep_finished_models();
    continue_earlier_run();
    record_.earlier_failures = directory_.earlier_failures(record_.machine);
    save();
    observer_.on_start(record_);
    if (settings_.keep) directory_.prune(*settings_.keep);
    report_start();
    write_absent_init_files();
    std::optional<Determinism> determinism;
    if (record_.burn_in) determinism.emplace(*prepared_.device);
    record_.complete = first_pass() && burn_in();
    if (record_.launch) record_.launch = ranks::confirm_launch(settings_.out, *settings_.launch);
    save();
    for (const std::string& warning : record_.warnings) observer_.on_notice("warning: " + warning);
    return std::move(record_);
  }

 private:
  ModelRecord* record_of(const std::string& name) {
    const auto found = std::find_if(record_.models.begin(), record_.models.end(),
                                    [&](const ModelRecord& model) { return model.name == name; });
    return found == record_.models.end() ? nullptr : &*found;
  }

  void save() {
    record_.machine.ecc_after = prepared_.nvml->ecc_counts();
    record_.warnings.clear();
    for (const auto& warnings : {warnings_, watch_.warnings(), ecc_warnings(record_.machine)}) {
      for (const std::string& warning : warnings) add_warning(record_.warnings, warning);
    }
    directory_.write_manifest(record_);
  }

  void keep_finished_models() {
    record_.models = directory_.finished_models(record_, prepared_.definitions);
    for (const ModelRecord& model : record_.models) {
      const auto now = prepared_.init_hashes.find(model.name);
      if (prepared_.init &&
          (now == prepared_.init_hashes.end() || now->second != model.init_sha256)) {
        throw Error(fmt::format("cannot resume {}: the starting weights of {} in {} have changed",
                                ranks::result_directory(settings_).string(), model.name,
                                settings_.init.string()));
      }
    }
  }

  void continue_earlier_run() {
    const std::optional<RunRecord>& earlier = directory_.earlier();
    if (!earlier) return;
    if (!earlier->run_id.empty()) record_.run_id = earlier->run_id;
    if (earlier->machine.ecc_before) record_.machine.ecc_before = earlier->machine.ecc_before;
    resumed_ = !record_.models.empty();
    // What spoilt the timings that are kept still does.
    if (resumed_)
      warnings_.insert(warnings_.end(), earlier->warnings.begin(), earlier->warnings.end());
    for (const ModelRecord& model : earlier->models) {
      if (model.error.empty() || record_of(model.name) != nullptr) continue;
      warnings_.push_back(
          fmt::format("{} had failed before --resume: {}", model.name, model.error));
    }
    if (earlier->stop && earlier->stop->cause != "signal") {
      warnings_.push_back("before --resume the run " + earlier->stop->message);
    }
    // Earlier passes count if they were like ours, and covered every model.
    if (record_.burn_in && earlier->burn_in && earlier->burn_in->libtorch_steps > 0 &&
        record_.models.size() == settings_.models.size()) {
      record_.burn_in->passes = earlier->burn_in->passes;
      record_.burn_in->seconds = earlier_burn_in_seconds_ = earlier->burn_in->seconds;
    }
  }

  void report_start() {
    if (!record_.machine.unusable_gpu.empty()) {
      observer_.on_notice("WARNING: training on the CPU: " + record_.machine.unusable_gpu);
    }
    if (directory_.moved_to()) {
      const std::string what = directory_.earlier() ? "unfinished models" : "results";
      observer_.on_notice(
          settings_.keep == 0
              ? fmt::format("deleted the earlier {}, as --keep 0 asks", what)
              : fmt::format("moved the earlier {} to {}", what, directory_.moved_to()->string()));
    }
    for (const EarlierFailure& failure : record_.earlier_failures) {
      observer_.on_notice(fmt::format(
          "warning: {}{} had failed in this directory, and compare will report it until that "
          "machine runs here again or the directory is removed: {}{}",
          failure.host, failure.gpu_uuid.empty() ? "" : " (" + failure.gpu_uuid + ")",
          failure.model.empty() ? "" : failure.model + ": ", failure.error));
    }
    if (!directory_.locked()) {
      observer_.on_notice("this file system has no locks, so a second writer cannot be refused");
    }
  }

  void write_absent_init_files() {
    if (!prepared_.init) return;
    std::vector<std::string> written;
    for (const ModelDefinition& model : settings_.models) {
      if (prepared_.init_hashes.contains(model.name)) continue;
      prepared_.init->write(model);
      written.push_back(model.name);
    }
    if (written.empty()) return;
    observer_.on_notice(fmt::format(
        "--init: {} had no starting weights for {}. Wrote new ones there, from seed {}; give "
        "other machines those files to start from the same weights",
        settings_.init.string(), join(written, ", ", 4), settings_.training.seed));
  }

  /// Records what has disturbed the model that has just been trained, in whichever pass.
  void note_disturbances(ModelRecord& model) {
    watch_.model_finished(model.name);
    // A library that is loaded on first use can change the mode at any time.
    const std::string mode = host::float_mode();
    if (mode == host::kUsualFloatMode) return;
    record_.machine.float_mode = mode;
    add_warning(warnings_, host::blame_float_mode(mode));
    if (is_wrong_result(model)) model.error += " (" + host::blame_float_mode(mode) + ")";
  }

  /// Nothing if interrupted.
  std::optional<TrainingResult> train_model(const ModelDefinition& model,
                                            const TrainingSettings& training, int64_t pass) {
    const OnProgress on_progress = [&](int steps_done) {
      return observer_.on_progress(model.name, pass, steps_done);
    };
    if (!on_progress(0)) return std::nullopt;
    std::optional<int64_t> room = host::available_bytes();
    if (room) room = static_cast<int64_t>(kUsableShareOfMemory * static_cast<double>(*room));
    const host::MemoryCap cap(room, record_.machine.threads);
    const std::optional<Weights> start =
        prepared_.init ? prepared_.init->load(model) : std::nullopt;
    if (prepared_.init && !start) {
      throw Error(fmt::format("--init: the starting weights of {} have gone from {}", model.name,
                              settings_.init.string()));
    }
    // Or a unit that is always wrong in the same way would agree with itself.
    if (kernels::Runner* runner = prepared_.device->runner()) {
      runner->rotate_tiles(static_cast<int>((pass - 1) % kMostShifts));
    }
    TrainingResult result =
        train(model, training, *prepared_.device, start ? &*start : nullptr, on_progress);
    if (result.interrupted && !is_wrong_result(result.record)) return std::nullopt;
    note_disturbances(result.record);
    if (cap.in_force() && ran_out_of_host_memory(result.record)) {
      result.record.error +=
          fmt::format("; it needs more than the {:.2f} GiB that the host has free",
                      static_cast<double>(*room) / (1 << 30));
    }
    result.record.definition = prepared_.definitions.at(model.name);
    if (start && !prepared_.init_hashes.contains(model.name))
      result.record.weights_from = "written";
    return result;
  }

  /// This and `burn_in` return false if interrupted.
  bool first_pass() {
    for (size_t i = 0; i < settings_.models.size(); ++i) {
      const ModelDefinition& model = settings_.models[i];
      if (const ModelRecord* kept = record_of(model.name)) {
        if (settings_.tensorboard) directory_.write_tensorboard(*kept);
        continue;
      }
      const std::optional<TrainingResult> result = train_model(model, settings_.training, 1);
      if (!result) return false;
      // Before any kept models that follow it in the zoo.
      record_.models.insert(record_.models.begin() + static_cast<ptrdiff_t>(i), result->record);
      // A pass is listed once its files are whole. A wrong result must outlive a kill or a full
      // disk.
      if (is_wrong_result(result->record)) save();
      directory_.write_model(result->record, result->weights ? &*result->weights : nullptr);
      directory_.write_audit(model.name, result->audit_files);
      if (!result->trace.empty()) directory_.write_trace(model.name, result->trace);
      if (settings_.tensorboard) directory_.write_tensorboard(result->record);
      save();
      observer_.on_model(result->record);
      if (result->interrupted) return false;
    }
    return true;
  }

  bool burn_in() {
    if (!record_.burn_in) return true;
    BurnInRecord& so_far = *record_.burn_in;
    const auto count_pass = [&](int64_t pass) {
      so_far.passes = pass;
      so_far.seconds = earlier_burn_in_seconds_ + clock_.seconds();
    };
    if (!needs_another_pass(so_far)) return true;
    if (std::ranges::any_of(record_.models, results::has_failed)) {
      count_pass(std::max<int64_t>(so_far.passes, 1));
      observer_.on_notice("the burn-in ends here, since a model has failed");
      return true;
    }
    std::vector<Trial> trials = burn_in_trials(settings_, record_.models, resumed_);
    if (!train_first_of_each(trials)) return false;
    count_pass(std::max<int64_t>(so_far.passes, 1));
    double reported = so_far.seconds;
    do {
      const int64_t pass = so_far.passes + 1;
      for (const Trial& trial : trials) {
        const std::optional<TrainingResult> again = train_model(*trial.model, trial.settings, pass);
        if (!again) return false;
        const std::string difference = pass_difference(*trial.first, again->record, pass);
        if (difference.empty()) continue;
        count_pass(pass);
        fail_in_burn_in(again->record, difference);
        return true;
      }
      count_pass(pass);
      if (so_far.seconds - reported >= kBurnInReportSeconds) {
        reported = so_far.seconds;
        save();
        observer_.on_burn_in(so_far);
      }
    } while (needs_another_pass(so_far));
    return true;
  }

  /// Gives each trial the bits that its passes are held to. A model may well diverge in a short
  /// training, or not fit on LibTorch's path; neither is a fault of the machine.
  bool train_first_of_each(std::vector<Trial>& trials) {
    for (Trial& trial : trials) {
      if (trial.first) continue;
      std::optional<TrainingResult> result = train_model(*trial.model, trial.settings, 1);
      if (!result) return false;
      const ModelRecord& first = trial.first.emplace(std::move(result->record));
      if (first.error.empty()) continue;
      warnings_.push_back(
          fmt::format("the burn-in {} {} on LibTorch's operators: {}",
                      ran_out_of_memory(first) ? "leaves out" : "can check only in part",
                      first.name, first.error));
    }
    std::erase_if(trials, [](const Trial& trial) { return ran_out_of_memory(*trial.first); });
    return true;
  }

  void fail_in_burn_in(const ModelRecord& again, const std::string& difference) {
    ModelRecord& model = *record_of(again.name);
    model.wrong_result = !ran_out_of_memory(again);
    model.error = model.wrong_result ? difference : "during the burn-in: " + again.error;
    save();
    directory_.write_model(model, nullptr);
    observer_.on_model(model);
  }

  const RunSettings& settings_;
  RunObserver& observer_;
  Stopwatch clock_;
  Preparation prepared_;
  RunRecord record_;
  results::RunDirectory directory_;
  measure::TimingWatch watch_;
  std::vector<std::string> warnings_ = record_.warnings;  // but for those that `save` adds
  bool resumed_ = false;                                  // some models are from an earlier process
  double earlier_burn_in_seconds_ = 0;
};

}  // namespace

}  // namespace run

bool RunOutcome::passed() const {
  return record.complete.value_or(false) && !record.models.empty() &&
         record.models.size() == record.requested.size() &&
         std::none_of(record.models.begin(), record.models.end(), results::has_failed);
}

RunOutcome run_zoo(const RunSettings& settings, RunObserver& observer) {
  RunSettings joined = settings;
  if (joined.launch && !joined.launch->record) {
    joined.launch->record = ranks::join_launch(joined.out, *joined.launch, joined.resume);
  }
  return {ranks::result_directory(joined), run::ZooRun(joined, observer).run()};
}

RunOutcome run_zoo(const RunSettings& settings) {
  RunObserver silent;
  return run_zoo(settings, silent);
}

}  // namespace lockstep
