#pragma once

// One model on its way from its starting weights to its record.

#include <optional>
#include <string>

#include "train/checked_part.h"
#include "train/training.h"

namespace lockstep::training {

/// Thrown when the listener of a training's progress says to stop.
struct Interrupted {};

/// Whether other ranks count on this one.
enum class Company : uint8_t { kNone, kAwaited, kJoined };

struct Trainee {
  const ModelDefinition& definition;
  const TrainingSettings& settings;
  Device& device;
  const OnProgress& on_progress;
  const OnWrongResult& on_wrong;
  TrainingResult& result;
  Item& item = result.item;
  Training& record = item.training.emplace();
  Company company = settings.group != nullptr ? Company::kAwaited : Company::kNone;
  Model model = {};
  Values starting = {};                                  // after any conversion
  std::optional<engine::OptimizerState> optimizer = {};  // after the last step, for the audit
  std::optional<CheckedPart> part = {};

  Grid grid() const { return model.grid(settings.batch, settings.t_len); }
  // What the checks take: the part, or else the whole.
  const Model& checked_model() const { return part ? part->model : model; }
  const Values& checked_starting() const { return part ? part->starting : starting; }
  std::string part_text() const { return part ? part->text : ""; }

  void report(int steps_done) const {
    if (on_progress && !on_progress(steps_done)) throw Interrupted{};
  }
  /// Between the phases that follow the steps.
  void report() const { report(static_cast<int>(record.losses.size())); }

  /// For wrong numbers. What keeps the model from running is thrown instead.
  void fail(const Failure& failure) const {
    item.fail(failure);
    if (on_wrong) on_wrong(item);
  }
  void add(Check check) const {
    const bool failed = check.failure.has_value();
    item.add(std::move(check));
    if (failed && on_wrong) on_wrong(item);
  }
};

}  // namespace lockstep::training
