#pragma once

// Checksums that are quick enough for every byte of every step, and equal on every device. Any
// change within one 64-bit word changes them. So do other changes, a change of order
// among them, but for a remote chance.

#include <ATen/core/ATen_fwd.h>

#include <cstdint>
#include <span>
#include <vector>

namespace lockstep::ranks {

int64_t mix(std::span<const int64_t> words);

/// Of each of `count` equal slices of contiguous floats, whose length is a multiple of 32.
std::vector<int64_t> checksums(const at::Tensor& floats, int64_t count);
int64_t checksum(const at::Tensor& floats);
/// What `checksums` does on a GPU. It takes a copy's worth of memory.
std::vector<int64_t> checksums_by_libtorch(const at::Tensor& floats, int64_t count);

/// A checksum in which all NaNs are alike, since processors differ in which one they give.
int64_t fingerprint(const at::Tensor& floats);

/// As quick as a checksum, and of the same lengths.
bool all_finite(const at::Tensor& floats);

}  // namespace lockstep::ranks
