#pragma once

namespace lockstep {

/// While it lives, LibTorch keeps partial sums in float32, and narrows factors to TF32 only if
/// told.
class ExactSums {
 public:
  explicit ExactSums(bool tf32 = false);
  ExactSums(const ExactSums&) = delete;
  ExactSums& operator=(const ExactSums&) = delete;
  ~ExactSums();

 private:
  bool matmul_tf32_, cudnn_tf32_, fp16_reduction_, bf16_reduction_;
};

}  // namespace lockstep
