#include "run/zoo_run.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "checks/outcome.h"
#include "core/stopwatch.h"
#include "core/text.h"
#include "device/determinism.h"
#include "device/device.h"
#include "engine/path_choice.h"
#include "host/limits.h"
#include "host/memory_cap.h"
#include "lockstep/error.h"
#include "ranks/progress.h"
#include "ranks/rank_board.h"
#include "run/burn_in.h"
#include "run/meeting.h"
#include "run/recording.h"
#include "train/training.h"

namespace lockstep::run {
namespace {

// A pass can take milliseconds, and a burn-in days.
constexpr double kBurnInReportSeconds = 10;

// Of the host's free memory. The rest is for page tables, and for others' needs meanwhile.
constexpr double kUsableShareOfMemory = 0.95;

// Past this, the weights of a model that has passed are written only if that is asked for.
constexpr int64_t kMostWrittenParameters = 500'000'000;

Preparation prepare_zoo(const RunSettings& settings) {
  check_run_settings(settings);
  Preparation prepared(settings,
                       std::ranges::any_of(settings.models, [&](const ModelDefinition& model) {
                         return engine::asks_for_fused(model, settings.training);
                       }));
  prepared.add_models();
  return prepared;
}

bool has_failed(const Item& item) {
  return item.failure.has_value();
}

bool ran_out_of_memory(const Item& item) {
  return checks::is_out_of_memory(item.error());
}

class ZooRun {
 public:
  ZooRun(const RunSettings& settings, Watcher& watcher)
      : settings_(settings),
        watcher_(watcher),
        prepared_(prepare_zoo(settings)),
        recording_(prepared_, watcher) {}

  Outcome run() {
    progress_.start();
    write_absent_init_files();
    std::optional<Determinism> determinism;
    if (record_.burn_in) determinism.emplace(*prepared_.device);
    bool complete = false;
    try {
      const auto group = meet_ranks(prepared_, record_, watcher_);
      training_.group = group.get();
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
    return training_.group != nullptr ? training_.group->any(holds) : holds;
  }

  /// Returns `failed`. A rank that has not cannot go on without one that has.
  bool ends_burn_in(bool failed) const {
    if (on_any_rank(failed) && !failed) {
      throw GroupBroken("lost_rank", "ended its burn-in, since another rank had failed,");
    }
    return failed;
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
    watcher_.on_notice(fmt::format(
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
      return watcher_.on_progress(model.name, pass, steps_done);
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
    const auto as_requested = [&](Item record) {
      record.training->definition = prepared_.definitions.at(model.name);
      if (start && !prepared_.init_hashes.contains(model.name))
        record.training->weights_from = "written";
      return record;
    };
    TrainingResult result = train(model, training, *prepared_.device, start ? &*start : nullptr,
                                  on_progress, [&](const Item& so_far) {
                                    if (on_wrong) on_wrong(as_requested(so_far));
                                  });
    if (result.interrupted && !result.item.is_wrong()) return std::nullopt;
    recording_.note_disturbances(result.item);
    if (cap.in_force() && result.item.failure &&
        checks::is_out_of_host_memory(result.item.error())) {
      result.item.failure->message +=
          fmt::format("; it needs more than the {:.2f} GiB that the host has free",
                      static_cast<double>(*room) / (1 << 30));
    }
    result.item = as_requested(std::move(result.item));
    if (!result.item.failure && !settings_.save_weights &&
        result.item.trained().n_params > kMostWrittenParameters) {
      result.item.training->hash_only = true;
      result.weights.reset();
    }
    return result;
  }

  /// This and `burn_in` return false if interrupted.
  bool first_pass() {
    for (size_t i = 0; i < settings_.models.size(); ++i) {
      const ModelDefinition& model = settings_.models[i];
      const Item* kept = recording_.record_of(model.name);
      if (kept != nullptr && settings_.tensorboard) directory_.write_tensorboard(*kept);
      if (!on_any_rank(kept == nullptr)) continue;
      // A kept model is trained again for another rank's sake, which cannot clear its failure.
      const bool keeps_failure = kept != nullptr && has_failed(*kept);
      // A pass is listed once its files are whole. A wrong result must outlive a kill or a full
      // disk, so it is saved at once.
      const auto list = [&](const Item& record) {
        if (keeps_failure) return;
        recording_.put(record, i);
        if (record.is_wrong()) recording_.save();
      };
      const auto on_wrong = [&](const Item& so_far) {
        watcher_.on_notice(so_far.name + ": " + so_far.error());
        list(so_far);
      };
      const std::optional<TrainingResult> result = train_model(model, training_, 1, on_wrong);
      if (!result) return false;
      if (keeps_failure) continue;
      if (result->item.failure) watcher_.on_item(result->item);
      list(result->item);
      directory_.write_model(result->item, result->weights ? &*result->weights : nullptr);
      directory_.write_audit(model.name, result->audit_files);
      if (!result->trace.empty()) directory_.write_trace(model.name, result->trace);
      if (settings_.tensorboard) directory_.write_tensorboard(result->item);
      recording_.save();
      if (!result->item.failure) watcher_.on_item(result->item);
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
    if (ends_burn_in(std::ranges::any_of(record_.items, has_failed))) {
      count_pass(std::max<int64_t>(so_far.passes, 1));
      watcher_.on_notice("the burn-in ends here, since a model has failed");
      return true;
    }
    std::vector<Repetition> repetitions = repetitions_of(settings_.models, training_, record_.items,
                                                         on_any_rank(recording_.resumed()));
    if (!train_first_of_each(repetitions)) return false;
    count_pass(std::max<int64_t>(so_far.passes, 1));
    double reported = so_far.seconds;
    do {
      const int64_t pass = so_far.passes + 1;
      for (const Repetition& repetition : repetitions) {
        const std::optional<TrainingResult> again =
            train_model(*repetition.model, repetition.settings, pass);
        if (!again) return false;
        const std::string difference = pass_difference(*repetition.first, again->item, pass);
        if (!ends_burn_in(!difference.empty())) continue;
        count_pass(pass);
        fail_in_burn_in(again->item, difference);
        return true;
      }
      count_pass(pass);
      if (so_far.seconds - reported >= kBurnInReportSeconds) {
        reported = so_far.seconds;
        recording_.save();
        watcher_.on_burn_in(so_far);
      }
    } while (on_any_rank(needs_another_pass(so_far)));
    return true;
  }

  /// Gives each repetition the bits that its passes are held to. A model may well diverge in a
  /// short training, or not fit on LibTorch's path; neither is a fault of the machine.
  bool train_first_of_each(std::vector<Repetition>& repetitions) {
    for (Repetition& repetition : repetitions) {
      if (repetition.first) continue;
      std::optional<TrainingResult> result = train_model(*repetition.model, repetition.settings, 1);
      if (!result) return false;
      const Item& first = repetition.first.emplace(std::move(result->item));
      if (!first.failure) continue;
      recording_.warn(
          fmt::format("the burn-in {} {} on LibTorch's operators: {}",
                      ran_out_of_memory(first) ? "leaves out" : "can check only in part",
                      first.name, first.error()));
    }
    std::erase_if(repetitions, [](const Repetition& repetition) {
      return ran_out_of_memory(*repetition.first);
    });
    return true;
  }

  void fail_in_burn_in(const Item& again, const std::string& difference) {
    Item& model = *recording_.record_of(again.name);
    model.training->rank_fault = again.trained().rank_fault;
    Failure failure = wrong_result(difference);
    if (again.failure && (again.trained().rank_fault || ran_out_of_memory(again))) {
      failure = {again.failure->verdict, again.failure->culprit,
                 "during the burn-in: " + again.error()};
    }
    model.fail(failure);
    checks::place_failure(model);
    watcher_.on_item(model);
    recording_.save();
    directory_.write_model(model, nullptr);
  }

  const RunSettings& settings_;
  TrainingSettings training_ = settings_.training;  // with the ranks, once they have met
  Watcher& watcher_;
  Stopwatch clock_;
  ranks::Progress progress_;
  const Preparation prepared_;
  Recording recording_;
  Manifest& record_ = recording_.record();
  results::RunDirectory& directory_ = recording_.directory();
};

}  // namespace

Outcome train_zoo(const RunSettings& settings, Watcher& watcher) {
  return ZooRun(settings, watcher).run();
}

}  // namespace lockstep::run
