#include "device/exact_sums.h"

#include <ATen/Context.h>

namespace lockstep {
namespace {

bool reduces_narrowly(at::CuBLASReductionOption option) {
  return option == at::CuBLASReductionOption::AllowReducedPrecisionWithSplitK;
}

void allow(bool matmul_tf32, bool cudnn_tf32, bool fp16_reduction, bool bf16_reduction) {
  at::Context& context = at::globalContext();
  context.setAllowTF32CuBLAS(matmul_tf32);
  context.setAllowTF32CuDNN(cudnn_tf32);
  context.setAllowFP16ReductionCuBLAS(fp16_reduction);
  context.setAllowBF16ReductionCuBLAS(bf16_reduction);
}

}  // namespace

ExactSums::ExactSums(bool tf32)
    : matmul_tf32_(at::globalContext().allowTF32CuBLAS()),
      cudnn_tf32_(at::globalContext().allowTF32CuDNN()),
      fp16_reduction_(reduces_narrowly(at::globalContext().allowFP16ReductionCuBLAS())),
      bf16_reduction_(reduces_narrowly(at::globalContext().allowBF16ReductionCuBLAS())) {
  allow(tf32, tf32, false, false);
}

ExactSums::~ExactSums() {
  allow(matmul_tf32_, cudnn_tf32_, fp16_reduction_, bf16_reduction_);
}

}  // namespace lockstep
