#include "run/memory_needs.h"

#include <fmt/format.h>

#include "device/device.h"
#include "engine/path_choice.h"
#include "host/limits.h"
#include "probes/room.h"

namespace lockstep::run {
namespace {

/// Exact on the fused path. LibTorch takes more than this: the weights, their gradients and
/// moments, and three saved tensors of each layer's hidden features and of the scores.
int64_t training_bytes(const ModelDefinition& definition, const Llama& llama,
                       const TrainingSettings& settings, const Device& device) {
  const Model model = build_model(definition, std::nullopt);
  const engine::EngineSettings sizes = engine::engine_settings(model, settings);
  if (engine::asks_for_fused(definition, settings) &&
      engine::lack_of_kernels(settings.precision, device).empty()) {
    try {
      return engine::fused_bytes(model, sizes, device.runner()->tiling());
    } catch (const NoFusedKernel&) {
      if (settings.kernels == Kernels::kFused) throw;
    }
  }
  const int64_t saved =
      3 * (int64_t{definition.depth} * llama.hidden + llama.vocabulary) * sizes.grid.rows();
  return 16 * parameter_count(definition) +
         (settings.precision == Precision::kFp32 ? 4 : 2) * saved;
}

}  // namespace

void check_memory(const ModelDefinition& definition, const TrainingSettings& settings,
                  const Device& device) {
  if (!definition.llama) return;
  const auto check = [&](int64_t needed, std::optional<int64_t> free, const char* where) {
    if (!free || needed <= *free) return;
    throw Error(
        fmt::format("{} needs at least {} of the {}'s memory at --batch {} --t-len {}, and {} is "
                    "free; choose a smaller model with --size or --zoo, or lower those",
                    definition.name, probes::size_text(needed), where, settings.batch,
                    settings.t_len, probes::size_text(*free)));
  };
  const int64_t training = training_bytes(definition, *definition.llama, settings, device);
  const int64_t copies = 12 * parameter_count(definition);  // the first weights, and the last twice
  const std::optional<probes::DeviceMemory> own = probes::own_memory(device);
  if (own) check(training, own->free, "device");
  check(own ? copies : copies + training, host::available_bytes(), "host");
}

}  // namespace lockstep::run
