#pragma once

// PyTorch's `.pt` files, for dicts of float32, float64 and int64 tensors. They arrive from other
// machines, so the reader trusts nothing in them. Every failure throws `Error` naming the file.

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "lockstep/weights.h"

namespace lockstep::checkpoint {

inline constexpr uint64_t kMaxCheckpointBytes = uint64_t{40} << 30;  // the file, and its tensors
inline constexpr uint64_t kMaxTensorBytes = (uint64_t{1} << 32) - 4;
inline constexpr size_t kMaxCheckpointEntries = 20'000;
inline constexpr size_t kMaxCheckpointDepth = 8;
inline constexpr size_t kMaxTensorRank = 16;
inline constexpr size_t kMaxTensorNameBytes = 1024;

/// Nested dicts are flattened, with '/' between their keys.
TensorDict read_tensors(const std::filesystem::path& path);

/// Reads `{"model": {...}, "head": {...}}`.
Weights read_weights(const std::filesystem::path& path);

/// The same for bytes already in memory; `source` names them in messages.
TensorDict parse_tensors(std::string_view bytes, const std::filesystem::path& source);
Weights parse_weights(std::string_view bytes, const std::filesystem::path& source);

/// Both write atomically, and `torch.load(weights_only=True)` reads their files.
void write_tensors(const std::filesystem::path& path, const TensorDict& tensors);
void write_weights(const std::filesystem::path& path, const Weights& weights);

}  // namespace lockstep::checkpoint
