#pragma once

// The table of shaped cases: LibTorch's own operators, at sizes that `--shape` gives.

#include <functional>
#include <string>
#include <vector>

#include "opbench/sweep.h"
#include "opbench/tensors.h"

namespace lockstep::opbench {

/// A tensor that is not yet allocated. Its size is a real number, since it may be absurd.
struct Outline {
  std::vector<int64_t> sizes;
  at::ScalarType type;
  int64_t classes = 0;  // if it holds indices, how many they choose from

  double elements() const;
  double bytes() const { return elements() * static_cast<double>(c10::elementSize(type)); }
};

/// A case at one shape, in one type.
struct Plan {
  std::vector<Outline> operands;
  Outline output;
  std::function<at::Tensor(const Tensors& operands)> forward;
  double flops = kNotMeasured;  // of `forward`
  double scratch_bytes = 0;     // about what a pass needs beside its operands and results

  double operand_bytes() const;
  /// Indices have no gradient.
  double gradient_bytes() const;
};

struct NamedSize {
  std::string name;
  int64_t on_cpu, on_gpu;  // the defaults
};

struct ShapedCase {
  std::string name;
  std::string summary;
  std::vector<NamedSize> sizes;
  /// Allocates nothing. Throws `cases::UnfitSizes`.
  Plan (*plan)(const NamedShape& shape, at::ScalarType type, bool on_cpu);
  bool has_backward = true;
  bool has_fp8 = false;
  bool has_fused = false;  // `FusedAttention` computes it too
};

const std::vector<ShapedCase>& shaped_cases();

/// One row for each mode. `free_bytes` is the memory that the device had at the start.
std::vector<Row> measure_shaped(const ShapedCase& tested, const NamedShape& shape,
                                const Format& format, const Request& request, double free_bytes,
                                Device& device);

/// Throws `Error` if the shape does not fit the case or the memory, in a row that would be run.
void refuse_unfit_shape(const ShapedCase& tested, const NamedShape& shape, const Request& request,
                        double free_bytes, const Device& device);

}  // namespace lockstep::opbench
