#pragma once

// Training, checking and timing one model on one device.

#include <functional>
#include <map>

#include "lockstep/training.h"
#include "records/manifest.h"

namespace lockstep {

struct TrainingResult {
  Item item;
  std::optional<Weights> weights;  // absent unless training reached its last step
  std::string trace;               // with `profile`: JSON in the Trace Event format
  bool interrupted = false;
  /// What reproduces a wrong operator: each file's path below the model's `audit/`, and its bytes.
  std::map<std::string, std::string> audit_files;
};

/// Hears how many steps are done: often while training, and between the phases after it.
/// Returning false interrupts.
using OnProgress = std::function<bool(int steps_done)>;

/// Hears of a wrong number as soon as it is found, since the checks that follow may take minutes.
using OnWrongResult = std::function<void(const Item& so_far)>;

/// Starts from `start`, or from the seed if that is null. A failure of any kind, such as a
/// non-finite loss, a failed check or a lack of memory, is returned in `item.failure`.
/// Only one that parts the ranks of `settings.group` is thrown.
TrainingResult train(const ModelDefinition& definition, const TrainingSettings& settings,
                     Device& device, const Weights* start = nullptr,
                     const OnProgress& on_progress = {}, const OnWrongResult& on_wrong = {});

}  // namespace lockstep
