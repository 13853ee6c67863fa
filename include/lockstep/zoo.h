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

/// One row of a zoo. A mixer ignores the sizes that it has no use for.
struct ModelDefinition {
  std::string name;
  std::string mixer;  // see `mixer_names`
  int width = 32;
  int depth = 4;
  Lattice lattice{};
  Composition composition = Composition::kScan;
  int state = 16;                 // of S4, S4D and the Mambas
  int head_width = 32;            // of Mamba-2 and Mamba-3
  int heads = 4;                  // of attention
  std::optional<double> lr = {};  // AdamW's peak rate, if not the recipe's
};

/// The sixteen rows at a size: "small", "medium" or "large".
std::vector<ModelDefinition> preset_zoo(std::string_view size);

/// The rows of a `--zoo` file. Throws `Error`, naming the key at fault.
std::vector<ModelDefinition> read_zoo(const std::filesystem::path& path);

/// The row as a JSON object, in the form that `read_zoo` reads.
std::string definition_json(const ModelDefinition& definition);

/// Without the head. Draws nothing, so it is quick at any size. Throws `Error` if the row cannot
/// be built; the message starts with the field at fault and a colon.
int64_t parameter_count(const ModelDefinition& definition);

}  // namespace lockstep
