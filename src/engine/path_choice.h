#pragma once

#include <memory>
#include <string>

#include "engine/engine.h"

namespace lockstep::engine {

struct ChosenPath {
  std::unique_ptr<Engine> engine;
  std::string reason;  // why `Kernels::kAuto` took the reference path
};

/// Why the device does not run our kernels of this precision; empty if it does.
std::string lack_of_kernels(Precision fused, const Device& device);

/// Whether the model would take the fused path on a device that has it.
bool asks_for_fused(const ModelDefinition& definition, const TrainingSettings& settings);

/// Of the engine that trains with these settings.
EngineSettings engine_settings(const Model& model, const TrainingSettings& settings);

/// Under `Kernels::kFused`, throws rather than fall back.
ChosenPath choose_path(const Model& model, const TrainingSettings& settings, const Device& device);

}  // namespace lockstep::engine
