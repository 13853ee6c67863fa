#include "lockstep/run.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/stopwatch.h"
#include "core/text.h"
#include "device/determinism.h"
#include "device/device.h"
#include "host/limits.h"
#include "host/memory_cap.h"
#include "lockstep/error.h"
#include "ranks/c10d_group.h"
#include "ranks/identity.h"
#include "ranks/launch.h"
#include "ranks/progress.h"
#include "ranks/rank_board.h"
#include "results/failures.h"
#include "run/burn_in.h"
#include "run/meeting.h"
#include "run/out_of_memory.h"
#include "run/recording.h"

namespace lockstep {
namespace run {
namespace {

// A pass can take milliseconds, and a burn-in days.
constexpr double kBurnInReportSeconds = 10;

// Of the host's free memory. The rest is for page tables, and for others' needs meanwhile.
constexpr double kUsableShareOfMemory = 0.95;

Preparation prepare_zoo(const RunSettings& settings, RunObserver& observer) {
  check_data_parallel(settings);
  Preparation prepared = prepare_run(settings, observer);
  if (auto& together = prepared.record.data_parallel) {
    together->backend = ranks::backend_for(*prepared.device);
  }
  return prepared;
}

class ZooRun {
 public:
  ZooRun(const RunSettings& settings, RunObserver& observer)
      : settings_(settings),
        observer_(observer),
        prepared_(prepare_zoo(settings, observer)),
        recording_(settings_, prepared_, observer) {}

  RunRecord run() {
    progress_.start();
    write_absent_init_files();
    std::optional<Determinism> determinism;
    if (record_.burn_in) determinism.emplace(*prepared_.device);
    bool complete = false;
    try {
      const auto group = meet_ranks(settings_, prepared_, record_, observer_);
      settings_.training.group = group.get();
      complete = first_pass() && burn_in();
    } catch (const GroupBroken& broken) {
      record_.stop = progress_.stop(broken.cause(), broken.what());
      if (broken.cause() == "crash") ranks::raise_alarm(settings_.out, ranks::Alarm::kRankEnded);
    }
    return recording_.finish(complete);
  }

 private:
  /// Ranks that train together must take every turn alike.
  bool on_any_rank(bool holds) const {
    return settings_.training.group != nullptr ? settings_.training.group->any(holds) : holds;
  }

  /// Returns `has_failed`. A rank that has not cannot go on without one that has.
  bool ends_burn_in(bool has_failed) const {
    if (on_any_rank(has_failed) && !has_failed) {
      throw GroupBroken("lost_rank", "ended its burn-in, since another rank had failed,");
    }
    return has_failed;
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

  /// Nothing if interrupted.
  std::optional<TrainingResult> train_model(const ModelDefinition& model,
                                            const TrainingSettings& training, int64_t pass,
                                            const OnWrongResult& on_wrong = {}) {
    const OnProgress on_progress = [&](int steps_done) {
      progress_.reach(model.name, pass, steps_done);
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
      runner->rotate_tiles(pass - 1);
    }
    const auto as_requested = [&](ModelRecord record) {
      record.definition = prepared_.definitions.at(model.name);
      if (start && !prepared_.init_hashes.contains(model.name)) record.weights_from = "written";
      return record;
    };
    TrainingResult result = train(model, training, *prepared_.device, start ? &*start : nullptr,
                                  on_progress, [&](const ModelRecord& so_far) {
                                    if (on_wrong) on_wrong(as_requested(so_far));
                                  });
    if (result.interrupted && !is_wrong_result(result.record)) return std::nullopt;
    recording_.note_disturbances(result.record);
    if (cap.in_force() && ran_out_of_host_memory(result.record)) {
      result.record.error +=
          fmt::format("; it needs more than the {:.2f} GiB that the host has free",
                      static_cast<double>(*room) / (1 << 30));
    }
    result.record = as_requested(std::move(result.record));
    return result;
  }

  /// This and `burn_in` return false if interrupted.
  bool first_pass() {
    for (size_t i = 0; i < settings_.models.size(); ++i) {
      const ModelDefinition& model = settings_.models[i];
      const ModelRecord* kept = recording_.record_of(model.name);
      if (kept != nullptr && settings_.tensorboard) directory_.write_tensorboard(*kept);
      if (!on_any_rank(kept == nullptr)) continue;
      // A kept model is trained again for another rank's sake, which cannot clear its failure.
      const bool keeps_failure = kept != nullptr && results::has_failed(*kept);
      // A pass is listed once its files are whole. A wrong result must outlive a kill or a full
      // disk, so it is saved at once.
      const auto list = [&](const ModelRecord& record) {
        if (keeps_failure) return;
        recording_.put(record, i);
        if (is_wrong_result(record)) recording_.save();
      };
      const std::optional<TrainingResult> result = train_model(model, settings_.training, 1, list);
      if (!result) return false;
      if (keeps_failure) continue;
      list(result->record);
      directory_.write_model(result->record, result->weights ? &*result->weights : nullptr);
      directory_.write_audit(model.name, result->audit_files);
      if (!result->trace.empty()) directory_.write_trace(model.name, result->trace);
      if (settings_.tensorboard) directory_.write_tensorboard(result->record);
      recording_.save();
      observer_.on_model(result->record);
      if (result->interrupted) return false;
    }
    return true;
  }

  bool burn_in() {
    if (!record_.burn_in) return true;
    BurnInRecord& so_far = *record_.burn_in;
    const double earlier_seconds = so_far.seconds;  // of the run that is resumed
    const auto count_pass = [&](int64_t pass) {
      so_far.passes = pass;
      so_far.seconds = earlier_seconds + clock_.seconds();
    };
    if (!on_any_rank(needs_another_pass(so_far))) return true;
    if (ends_burn_in(std::ranges::any_of(record_.models, results::has_failed))) {
      count_pass(std::max<int64_t>(so_far.passes, 1));
      observer_.on_notice("the burn-in ends here, since a model has failed");
      return true;
    }
    std::vector<Trial> trials =
        burn_in_trials(settings_, record_.models, on_any_rank(recording_.resumed()));
    if (!train_first_of_each(trials)) return false;
    count_pass(std::max<int64_t>(so_far.passes, 1));
    double reported = so_far.seconds;
    do {
      const int64_t pass = so_far.passes + 1;
      for (const Trial& trial : trials) {
        const std::optional<TrainingResult> again = train_model(*trial.model, trial.settings, pass);
        if (!again) return false;
        const std::string difference = pass_difference(*trial.first, again->record, pass);
        if (!ends_burn_in(!difference.empty())) continue;
        count_pass(pass);
        fail_in_burn_in(again->record, difference);
        return true;
      }
      count_pass(pass);
      if (so_far.seconds - reported >= kBurnInReportSeconds) {
        reported = so_far.seconds;
        recording_.save();
        observer_.on_burn_in(so_far);
      }
    } while (on_any_rank(needs_another_pass(so_far)));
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
      recording_.warn(
          fmt::format("the burn-in {} {} on LibTorch's operators: {}",
                      ran_out_of_memory(first) ? "leaves out" : "can check only in part",
                      first.name, first.error));
    }
    std::erase_if(trials, [](const Trial& trial) { return ran_out_of_memory(*trial.first); });
    return true;
  }

  void fail_in_burn_in(const ModelRecord& again, const std::string& difference) {
    ModelRecord& model = *recording_.record_of(again.name);
    model.rank_fault = again.rank_fault;
    model.wrong_result = again.rank_fault ? again.wrong_result : !ran_out_of_memory(again);
    model.error =
        model.wrong_result && !again.rank_fault ? difference : "during the burn-in: " + again.error;
    recording_.save();
    directory_.write_model(model, nullptr);
    observer_.on_model(model);
  }

  RunSettings settings_;
  RunObserver& observer_;
  Stopwatch clock_;
  ranks::Progress progress_;
  Preparation prepared_;
  Recording recording_;
  RunRecord& record_ = recording_.record();
  results::RunDirectory& directory_ = recording_.directory();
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
