#include "engine/path_choice.h"

#include <fmt/format.h>

#include "device/device.h"
#include "engine/limits.h"
#include "ranks/group.h"

namespace lockstep {
namespace engine {
namespace {

/// Empty if the fused path exists for this device and precision.
std::string fused_obstacle(const TrainingSettings& settings, const Device& device) {
  if (settings.precision != Precision::kFp32) return "the fused path computes in fp32 only";
  return device.runner() == nullptr ? device.no_runner_reason() : "";
}

}  // namespace

EngineSettings engine_settings(const Model& model, const TrainingSettings& settings) {
  EngineSettings engine{
      {settings.batch, settings.t_len, model.lattice}, Objective::kTask, settings.steps};
  if (settings.shards > 1) engine.slices = settings.group != nullptr ? settings.group->size() : 1;
  return engine;
}

ChosenPath choose_path(const Model& model, const TrainingSettings& settings, const Device& device) {
  const EngineSettings engine = engine_settings(model, settings);
  std::string reason;
  if (settings.kernels != Kernels::kReference) {
    reason = fused_obstacle(settings, device);
    try {
      if (reason.empty()) return {make_fused_engine(model, engine, *device.runner()), {}};
    } catch (const NoFusedKernel& error) {
      reason = error.what();
    }
    if (settings.kernels == Kernels::kFused) throw NoFusedKernel(reason);
  }
  return {make_reference_engine(model, engine, device, settings.precision), reason};
}

}  // namespace engine

void check_settings(const ModelDefinition& definition, const TrainingSettings& settings,
                    const Device& device) {
  parameter_count(definition);
  if (settings.steps < 1 || settings.steps > engine::kMostSteps) {
    throw Error(fmt::format("--steps must be from 1 to {}", engine::kMostSteps));
  }
  if (settings.batch < 1 || settings.t_len < 1)
    throw Error("--batch and --t-len must be at least 1");
  if (int64_t{settings.batch} * settings.t_len >
      engine::kMostPositions / definition.lattice.cells()) {
    throw Error(fmt::format(
        "--batch {} × --t-len {} × the {} cells of {} is past the limit of {} positions",
        settings.batch, settings.t_len, definition.lattice.cells(), definition.name,
        engine::kMostPositions));
  }
  if (settings.shards < 1 || settings.shards > engine::kMostShards) {
    throw Error(fmt::format("--shards must be from 1 to {}", engine::kMostShards));
  }
  if (settings.check_every < 0) throw Error("--check-every must not be negative");
  if (settings.seed > engine::kLargestSeed)
    throw Error(fmt::format("--seed must be at most {}", engine::kLargestSeed));
  const std::string obstacle = engine::fused_obstacle(settings, device);
  if (settings.kernels == Kernels::kFused && !obstacle.empty()) {
    throw Error("--kernels fused cannot be honoured: " + obstacle);
  }
}

}  // namespace lockstep
