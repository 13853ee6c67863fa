#include "lockstep/run.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/stopwatch.h"
#include "core/text.h"
#include "host/float_mode.h"
#include "lockstep/error.h"
#include "measure/timing_watch.h"
#include "ranks/launch.h"
#include "results/run_directory.h"
#include "run/burn_in.h"
#include "run/preparation.h"

namespace lockstep {
namespace run {
namespace {

// A pass can take milliseconds, and a burn-in days.
constexpr double kBurnInReportSeconds = 10;

bool has_failed(const ModelRecord& model) {
  return !model.error.empty() || (model.verification && !model.verification->passed);
}

class ZooRun {
 public:
  ZooRun(const RunSettings& settings, RunObserver& observer)
      : settings_(settings),
        observer_(observer),
        prepared_(prepare_run(settings, observer)),
        record_(prepared_.record),
        directory_(ranks::result_directory(settings), settings.resume) {}

  RunRecord run() {
    keep_finished_models();
    recall_earlier_trouble();
    directory_.write_manifest(record_);
    observer_.on_start(record_);
    report_directory();
    write_absent_init_files();
    watch_.emplace(*prepared_.nvml,
                   record_.device == "cpu" ? static_cast<int>(record_.machine.threads) : 1);
    const bool complete = first_pass() && burn_in();
    record_.complete = complete;
    directory_.write_manifest(record_);
    for (const std::string& warning : record_.warnings) observer_.on_notice("warning: " + warning);
    return std::move(record_);
  }

 private:
  ModelRecord* record_of(const std::string& name) {
    const auto found = std::find_if(record_.models.begin(), record_.models.end(),
                                    [&](const ModelRecord& model) { return model.name == name; });
    return found == record_.models.end() ? nullptr : &*found;
  }

  void add_warnings(const std::vector<std::string>& warnings) {
    for (const std::string& warning : warnings) {
      if (std::count(record_.warnings.begin(), record_.warnings.end(), warning) == 0) {
        record_.warnings.push_back(warning);
      }
    }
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

  void recall_earlier_trouble() {
    const std::optional<RunRecord>& earlier = directory_.earlier();
    if (!earlier) return;
    // What spoilt the timings that are kept still does.
    if (!record_.models.empty()) add_warnings(earlier->warnings);
    // A rare fault passes on the second try, which must not hide the first.
    for (const ModelRecord& model : earlier->models) {
      if (!has_failed(model)) continue;
      add_warnings({fmt::format("{} had failed before --resume: {}", model.name, model.error)});
    }
  }

  void report_directory() {
    if (directory_.moved_to()) {
      observer_.on_notice(fmt::format("moved the earlier {} to {}",
                                      settings_.resume ? "unfinished models" : "results",
                                      directory_.moved_to()->string()));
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
    for (const std::string& outdated : timing_warnings_) std::erase(record_.warnings, outdated);
    watch_->model_finished(model.name);
    timing_warnings_ = watch_->warnings();
    add_warnings(timing_warnings_);
    // A library that is loaded on first use can change the mode at any time.
    const std::string mode = host::float_mode();
    if (mode == host::kUsualFloatMode) return;
    record_.machine.float_mode = mode;
    add_warnings({host::blame_float_mode(mode)});
    if (is_wrong_result(model)) model.error += " (" + host::blame_float_mode(mode) + ")";
  }

  /// Nothing if interrupted.
  std::optional<TrainingResult> train_model(const ModelDefinition& model,
                                            const TrainingSettings& training, int64_t pass) {
    const OnProgress on_progress = [&](int steps_done) {
      return observer_.on_progress(model.name, pass, steps_done);
    };
    if (!on_progress(0)) return std::nullopt;
    const std::optional<Weights> start =
        prepared_.init ? prepared_.init->load(model) : std::nullopt;
    if (prepared_.init && !start) {
      throw Error(fmt::format("--init: the starting weights of {} have gone from {}", model.name,
                              settings_.init.string()));
    }
    TrainingResult result =
        train(model, training, *prepared_.device, start ? &*start : nullptr, on_progress);
    if (result.interrupted) return std::nullopt;
    note_disturbances(result.record);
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
      directory_.write_model(result->record, result->weights ? &*result->weights : nullptr);
      if (!result->trace.empty()) directory_.write_trace(model.name, result->trace);
      if (settings_.tensorboard) directory_.write_tensorboard(result->record);
      // Before any kept models that follow it in the zoo.
      record_.models.insert(record_.models.begin() + static_cast<ptrdiff_t>(i), result->record);
      directory_.write_manifest(record_);
      observer_.on_model(result->record);
    }
    return true;
  }

  bool burn_in() {
    if (!record_.burn_in) return true;
    const auto count_pass = [this] {
      ++record_.burn_in->passes;
      record_.burn_in->seconds = clock_.seconds();
    };
    count_pass();
    if (std::any_of(record_.models.begin(), record_.models.end(), has_failed)) {
      observer_.on_notice("the burn-in ends here, since its first pass failed");
      return true;
    }
    TrainingSettings training = settings_.training;
    training.verify = training.measure = training.profile = false;
    double reported = record_.burn_in->seconds;
    while (needs_another_pass(settings_, *record_.burn_in)) {
      const int64_t pass = record_.burn_in->passes + 1;
      for (const ModelDefinition& model : settings_.models) {
        const std::optional<TrainingResult> again = train_model(model, training, pass);
        if (!again) return false;
        ModelRecord& first = *record_of(model.name);
        first.error = pass_difference(first, again->record, pass);
        if (first.error.empty()) continue;
        count_pass();
        directory_.write_manifest(record_);
        directory_.write_model(first, nullptr);
        observer_.on_model(first);
        return true;
      }
      count_pass();
      if (record_.burn_in->seconds - reported >= kBurnInReportSeconds) {
        reported = record_.burn_in->seconds;
        directory_.write_manifest(record_);
        observer_.on_burn_in(*record_.burn_in);
      }
    }
    return true;
  }

  const RunSettings& settings_;
  RunObserver& observer_;
  Stopwatch clock_;
  Preparation prepared_;
  RunRecord record_;
  results::RunDirectory directory_;
  std::optional<measure::TimingWatch> watch_;
  std::vector<std::string> timing_warnings_;
};

}  // namespace

}  // namespace run

bool RunOutcome::passed() const {
  return record.complete.value_or(false) && !record.models.empty() &&
         record.models.size() == record.requested.size() &&
         std::none_of(record.models.begin(), record.models.end(), run::has_failed);
}

RunOutcome run_zoo(const RunSettings& settings, RunObserver& observer) {
  return {ranks::result_directory(settings), run::ZooRun(settings, observer).run()};
}

RunOutcome run_zoo(const RunSettings& settings) {
  RunObserver silent;
  return run_zoo(settings, silent);
}

}  // namespace lockstep
