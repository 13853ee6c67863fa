#include "run/recording.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "checks/standing.h"
#include "core/text.h"
#include "host/float_mode.h"
#include "lockstep/error.h"
#include "ranks/identity.h"
#include "ranks/launch.h"
#include "results/earlier_run.h"
#include "run/provenance.h"

namespace lockstep::run {

Recording::Recording(const Preparation& prepared, Watcher& watcher)
    : prepared_(prepared),
      watcher_(watcher),
      record_(prepared.record),
      directory_(ranks::result_directory(settings_), settings_.resume),
      watch_(*prepared.nvml, record_.on_gpu() ? 1 : static_cast<int>(record_.machine.threads),
             /*full_load=*/record_.kind().checks_health) {
  keep_finished_models();
  continue_earlier_run();
  record_.earlier_failures = directory_.earlier_failures();
  save();
  watcher_.on_start(record_);
  if (settings_.keep) directory_.prune(*settings_.keep, record_);
  report_start();
}

Outcome Recording::finish(bool complete) {
  record_.complete = complete;
  if (record_.launch) record_.launch = ranks::confirm_launch(settings_.out, *settings_.launch);
  read_card();
  checks::clear_earlier_failures(record_);
  save();
  for (const std::string& warning : record_.warnings) watcher_.on_notice("warning: " + warning);
  return {ranks::result_directory(settings_), std::move(record_)};
}

void Recording::warn(const std::string& warning) {
  add_once(warnings_, warning);
}

Item* Recording::record_of(const std::string& name) {
  const auto found = std::find_if(record_.items.begin(), record_.items.end(),
                                  [&](const Item& model) { return model.name == name; });
  return found == record_.items.end() ? nullptr : &*found;
}

void Recording::put(const Item& model, size_t place) {
  if (Item* earlier = record_of(model.name)) {
    *earlier = model;
  } else {
    record_.items.insert(record_.items.begin() + static_cast<ptrdiff_t>(place), model);
  }
}

void Recording::read_card() {
  record_.machine.ecc_after = prepared_.nvml->ecc_counts();
  record_.machine.memory_repairs = prepared_.nvml->memory_repairs();
  watch_.describe_card(record_.machine);
}

void Recording::save() {
  read_card();
  record_.warnings.clear();
  for (const auto& warnings : {warnings_, watch_.warnings(), ecc_warnings(record_.machine)}) {
    for (const std::string& warning : warnings) add_once(record_.warnings, warning);
  }
  directory_.write_manifest(record_);
}

void Recording::keep_finished_models() {
  record_.items = directory_.finished_models(record_, prepared_.definitions);
  for (const Item& model : record_.items) {
    const auto now = prepared_.init_hashes.find(model.name);
    if (prepared_.init &&
        (now == prepared_.init_hashes.end() || now->second != model.trained().init_sha256)) {
      throw Error(fmt::format("cannot resume {}: the starting weights of {} in {} have changed",
                              ranks::result_directory(settings_).string(), model.name,
                              settings_.init.string()));
    }
  }
}

void Recording::continue_earlier_run() {
  const std::optional<Manifest>& earlier = directory_.earlier();
  if (!earlier) return;
  if (!earlier->run_id.empty()) record_.run_id = earlier->run_id;
  if (earlier->machine.ecc_before) record_.machine.ecc_before = earlier->machine.ecc_before;
  record_.machine.hardware_slowdowns = earlier->machine.hardware_slowdowns;
  record_.machine.other_processes = earlier->machine.other_processes;
  resumed_ = !record_.items.empty();
  // What spoilt the timings that are kept still does.
  if (resumed_)
    warnings_.insert(warnings_.end(), earlier->warnings.begin(), earlier->warnings.end());
  for (const Item& model : earlier->items) {
    if (!model.failure || record_of(model.name) != nullptr) continue;
    warnings_.push_back(
        fmt::format("{} had failed before --resume: {}", model.name, model.error()));
  }
  if (earlier->stop && earlier->stop->cause != "signal") {
    warnings_.push_back("before --resume the run " + earlier->stop->message);
  }
  // Earlier passes count if they were like ours, and covered every model.
  if (record_.burn_in && earlier->burn_in && earlier->burn_in->libtorch_steps > 0 &&
      record_.items.size() == settings_.models.size()) {
    record_.burn_in->passes = earlier->burn_in->passes;
    record_.burn_in->seconds = earlier->burn_in->seconds;
  }
}

void Recording::report_start() {
  if (directory_.moved_to()) {
    const std::string what = directory_.earlier() ? "unfinished models" : "results";
    watcher_.on_notice(
        !results::is_present(*directory_.moved_to())
            ? fmt::format("deleted the earlier {}, as --keep 0 asks", what)
            : fmt::format("moved the earlier {} to {}", what, directory_.moved_to()->string()));
  }
  for (const EarlierFailure& failure : record_.earlier_failures) {
    watcher_.on_notice(
        fmt::format("warning: {}{} had failed in this directory, and that stands until the same "
                    "work passes on it here, or the directory is removed: {}{}",
                    failure.host, failure.gpu_uuid.empty() ? "" : " (" + failure.gpu_uuid + ")",
                    failure.model.empty() ? "" : failure.model + ": ", failure.error));
  }
  if (!directory_.locked()) {
    watcher_.on_notice("this file system has no locks, so a second writer cannot be refused");
  }
}

void Recording::note_disturbances(Item& model) {
  watch_.model_finished(model.name);
  // A library that is loaded on first use can change the mode at any time.
  const std::string mode = host::float_mode();
  if (mode == host::kUsualFloatMode) return;
  record_.machine.float_mode = mode;
  warn(host::blame_float_mode(mode));
  if (model.failure && model.is_wrong())
    model.failure->message += " (" + host::blame_float_mode(mode) + ")";
}

}  // namespace lockstep::run
