#include "run/recording.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "host/float_mode.h"
#include "lockstep/error.h"
#include "ranks/identity.h"
#include "ranks/launch.h"
#include "run/provenance.h"

namespace lockstep::run {
namespace {

void add_warning(std::vector<std::string>& warnings, const std::string& warning) {
  if (std::ranges::count(warnings, warning) == 0) warnings.push_back(warning);
}

/// A diagnosis means to reach the power limit, and keeps its own log of the clocks.
const Nvml& nvml_for_timings(const Preparation& prepared) {
  static const Nvml no_gpu("");
  return prepared.record.diagnosis ? no_gpu : *prepared.nvml;
}

}  // namespace

Recording::Recording(const RunSettings& settings, const Preparation& prepared,
                     RunObserver& observer)
    : settings_(settings),
      prepared_(prepared),
      observer_(observer),
      record_(prepared.record),
      directory_(ranks::result_directory(settings), settings.resume),
      watch_(nvml_for_timings(prepared),
             record_.device == "cpu" ? static_cast<int>(record_.machine.threads) : 1) {
  keep_finished_models();
  continue_earlier_run();
  record_.earlier_failures = directory_.earlier_failures(record_.machine);
  save();
  observer_.on_start(record_);
  if (settings_.keep) directory_.prune(*settings_.keep);
  report_start();
}

RunRecord Recording::finish(bool complete) {
  record_.complete = complete;
  if (record_.launch) record_.launch = ranks::confirm_launch(settings_.out, *settings_.launch);
  save();
  for (const std::string& warning : record_.warnings) observer_.on_notice("warning: " + warning);
  return std::move(record_);
}

void Recording::warn(const std::string& warning) {
  add_warning(warnings_, warning);
}

ModelRecord* Recording::record_of(const std::string& name) {
  const auto found = std::find_if(record_.models.begin(), record_.models.end(),
                                  [&](const ModelRecord& model) { return model.name == name; });
  return found == record_.models.end() ? nullptr : &*found;
}

void Recording::put(const ModelRecord& model, size_t place) {
  if (ModelRecord* earlier = record_of(model.name)) {
    *earlier = model;
  } else {
    record_.models.insert(record_.models.begin() + static_cast<ptrdiff_t>(place), model);
  }
}

void Recording::save() {
  record_.machine.ecc_after = prepared_.nvml->ecc_counts();
  record_.warnings.clear();
  for (const auto& warnings : {warnings_, watch_.warnings(), ecc_warnings(record_.machine)}) {
    for (const std::string& warning : warnings) add_warning(record_.warnings, warning);
  }
  directory_.write_manifest(record_);
}

void Recording::keep_finished_models() {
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

void Recording::continue_earlier_run() {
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
    warnings_.push_back(fmt::format("{} had failed before --resume: {}", model.name, model.error));
  }
  if (earlier->stop && earlier->stop->cause != "signal") {
    warnings_.push_back("before --resume the run " + earlier->stop->message);
  }
  // Earlier passes count if they were like ours, and covered every model.
  if (record_.burn_in && earlier->burn_in && earlier->burn_in->libtorch_steps > 0 &&
      record_.models.size() == settings_.models.size()) {
    record_.burn_in->passes = earlier->burn_in->passes;
    record_.burn_in->seconds = earlier->burn_in->seconds;
  }
}

void Recording::report_start() {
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

void Recording::note_disturbances(ModelRecord& model) {
  watch_.model_finished(model.name);
  // A library that is loaded on first use can change the mode at any time.
  const std::string mode = host::float_mode();
  if (mode == host::kUsualFloatMode) return;
  record_.machine.float_mode = mode;
  warn(host::blame_float_mode(mode));
  if (is_wrong_result(model)) model.error += " (" + host::blame_float_mode(mode) + ")";
}

}  // namespace lockstep::run
