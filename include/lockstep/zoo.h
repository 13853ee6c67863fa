#pragma once

// Which models to train. See docs/models.md.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/lattice.h"

namespace lockstep {

enum class Composition { kScan, kCafa, kFlatten };

/// What a Llama has besides its width, depth and heads. See docs/llama.md.
struct Llama {
  int kv_heads = 1;
  int hidden = 384;  // the width of the MLP
  int vocabulary = 512;
  // What `pretrain` trains it with, unless flags say otherwise. They are no part of the model.
  int steps = 200;
  int batch = 4;
  int t_len = 128;
};

/// One row of a zoo. A mixer ignores the sizes that it has no use for.
struct ModelDefinition {
  std::string name;
  std::string mixer;  // see `mixer_names`
  int width = 32;
  int depth = 4;
  Lattice lattice{};
  Composition composition = Composition::kScan;
  int state = 16;                   // of S4, S4D and the Mambas
  int head_width = 32;              // of Mamba-2 and Mamba-3
  int heads = 4;                    // of attention
  std::optional<double> lr = {};    // AdamW's peak rate, if not the recipe's
  std::optional<Llama> llama = {};  // in place of a mixer and a lattice
};

/// The sixteen rows at a size: "small", "medium" or "large".
std::vector<ModelDefinition> preset_zoo(std::string_view size);

/// The row `llama`, which runs only when named.
ModelDefinition llama_preset(std::string_view size);

/// The rows of a `--zoo` file. Throws `Error`, naming the key at fault.
std::vector<ModelDefinition> read_zoo(const std::filesystem::path& path);

/// The row as a JSON object, in the form that `read_zoo` reads.
std::string definition_json(const ModelDefinition& definition);

/// Without the head. Draws nothing, so it is quick at any size. Throws `Error` if the row cannot
/// be built; the message starts with the field at fault and a colon.
int64_t parameter_count(const ModelDefinition& definition);

}  // namespace lockstep
