#include "lockstep/zoo.h"

#include "lockstep/error.h"
#include "models/llama.h"

namespace lockstep {
namespace {

struct Preset {
  int widen;
  int extra_layers;
  int heads;
  Shape plane;
  Shape volume;
  ModelDefinition llama;
  bool lowers_lr = false;  // in proportion to the width, or the widest rows would diverge
};

Preset preset_named(std::string_view size) {
  if (size == "small") return {1, 0, 4, {6, 8}, {4, 5, 6}, llama_row("llama", 128, 2, 2, {})};
  if (size == "medium") {
    return {4,        0,         8,
            {12, 16}, {6, 8, 8}, llama_row("llama", 768, 16, 12, {4, 2048, 32000, 300, 4, 1024})};
  }
  if (size == "large") {
    return {16,       2,          16,
            {32, 32}, {8, 8, 16}, llama_row("llama", 2048, 16, 32, {8, 8192, 128256, 50, 4, 2048}),
            true};
  }
  throw Error("the size must be small, medium or large, not \"" + std::string(size) + "\"");
}

}  // namespace

std::vector<ModelDefinition> preset_zoo(std::string_view size) {
  const Preset preset = preset_named(size);
  const Lattice sparse = Lattice::random(preset.plane, 0.25, 11);
  const Lattice dense(preset.volume);
  constexpr Composition kScan = Composition::kScan;
  std::vector<ModelDefinition> zoo{
      {"lstm_2d_sparse", "lstm", 32, 6, sparse},
      {"gru_2d_sparse", "gru", 32, 6, sparse},
      {"s4d_portable_2d", "s4d_lin", 32, 4, sparse},
      {"s4d_upstream_2d", "s4d_legs", 32, 4, sparse},
      {"s4_upstream_2d", "s4", 32, 4, sparse},
      {"mamba_portable_2d", "mamba", 32, 4, sparse, kScan, 8},
      {"mamba_upstream_2d", "mamba_upstream", 32, 4, sparse, kScan, 8},
      {"mamba2_2d", "mamba2", 64, 4, sparse},
      {"mamba3_2d", "mamba3", 64, 4, sparse, kScan, 64},
      {"transformer_scan_2d", "attention", 32, 4, sparse},
      {"transformer_cafa_2d", "attention", 32, 4, sparse, Composition::kCafa},
      {"transformer_flatten_2d", "attention", 32, 4, sparse, Composition::kFlatten},
      {"cnn_2d_sparse", "cnn", 32, 4, sparse},
      {"tcn_2d_sparse", "tcn", 32, 4, sparse},
      {"mamba_upstream_3d", "mamba_upstream", 32, 6, dense, kScan, 8},
      {"lstm_3d", "lstm", 32, 6, dense},
  };
  for (ModelDefinition& row : zoo) {
    row.width *= preset.widen;
    row.depth += preset.extra_layers;
    row.heads = preset.heads;
    if (preset.lowers_lr) row.lr = kUsualLr * 32 / row.width;
  }
  return zoo;
}

ModelDefinition llama_preset(std::string_view size) {
  return preset_named(size).llama;
}

}  // namespace lockstep
