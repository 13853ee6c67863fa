#pragma once

// `--init`: starting weights that runs share, as `<model>.pt` and `<model>.head.pt`.

#include <filesystem>
#include <optional>

#include "lockstep/training.h"

namespace lockstep::run {

/// Several processes, on several hosts, may use one directory at once. No file is ever replaced.
/// Every failure throws `Error`, naming the file.
class InitDirectory {
 public:
  InitDirectory(std::filesystem::path path, const TrainingSettings& settings);

  /// The model's weights, checked against it; nothing if they have yet to be written.
  std::optional<Weights> load(const ModelDefinition& model) const;

  /// Throws unless `write` can be expected to work. Writes nothing.
  void check_writable() const;

  /// Stores the weights of the seed, unless another process gets there first.
  void write(const ModelDefinition& model) const;

 private:
  std::filesystem::path model_file(const ModelDefinition& model) const;
  std::filesystem::path head_file(const ModelDefinition& model) const;
  void check_head_is_the_seeds(const ModelDefinition& model) const;

  std::filesystem::path path_;
  uint32_t seed_;
  int t_len_;
};

}  // namespace lockstep::run
