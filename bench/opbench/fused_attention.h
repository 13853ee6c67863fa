#pragma once

#include "kernels/plan/recorder.h"
#include "opbench/shaped_pass.h"

namespace lockstep::opbench {

/// The Llama's attention without its rotary positions, on copies of a pass's operands in the layout
/// that the Llama gives it. Snapping them is part of its work.
class FusedAttention {
 public:
  /// Throws `NoFusedKernel` for a type or a shape that it does not take.
  FusedAttention(const ShapedPass& pass, kernels::Runner& runner);

  void forward() const { run(kernels::Part::kForward); }
  void forward_and_backward() const {
    forward();
    run(kernels::Part::kBackward);
  }

  /// As `ShapedPass` gives them after both passes.
  Tensors results() const;

 private:
  void run(kernels::Part part) const;

  kernels::Runner& runner_;
  int64_t batch_, length_;
  std::vector<int64_t> heads_;  // of the queries, keys and values
  // (positions in whole blocks, heads, head_width)
  at::Tensor in_, out_, d_out_, d_in_;
  std::unique_ptr<kernels::Program> program_;
};

}  // namespace lockstep::opbench
