#include "engine/sums.h"

#include <ATen/ops/add.h>
#include <ATen/ops/mul.h>

#include "engine/flat_layout.h"
#include "kernels/plan/recorder.h"

namespace lockstep::engine {
namespace {

void emit(kernels::Recorder& recorder, const Sum& sum) {
  const auto rows = [](const at::Tensor& x) {
    return kernels::Matrix{x.data_ptr<float>(), kSliceUnit};
  };
  const kernels::Placement placement{.space = {static_cast<int>(sum.out.numel() / kSliceUnit), 1},
                                     .kernel = kernels::Kernel::kRows};
  if (sum.right.defined()) {
    recorder.emit(placement,
                  kernels::Add{rows(sum.left), rows(sum.right), rows(sum.out), kSliceUnit});
    return;
  }
  // The chain rule is a product, here with one row of factors that repeats.
  const float* factors = recorder.table(std::vector(kSliceUnit, sum.factor));
  recorder.emit(placement, kernels::ChainRule{.d_out = rows(sum.left),
                                              .in_slope = {const_cast<float*>(factors), 0},
                                              .factor_slope = {},
                                              .d_in = rows(sum.out),
                                              .d_factor = {},
                                              .width = kSliceUnit});
}

}  // namespace

Device::Work plan_sums(std::vector<Sum> sums, kernels::Runner* runner) {
  if (runner == nullptr) {
    return [sums = std::move(sums)]() mutable {
      for (auto& [out, left, right, factor] : sums) {
        right.defined() ? at::add_out(out, left, right) : at::mul_out(out, left, factor);
      }
    };
  }
  const kernels::Program program(*runner, [&](kernels::Recorder& recorder) {
    for (const Sum& sum : sums) emit(recorder, sum);
  });
  return [runner, program, kept_alive = std::move(sums)] {
    for (const kernels::Program::Entry& entry : program.launches()) runner->launch(entry.launch);
  };
}

}  // namespace lockstep::engine
