#include "core/portable_math.h"
#include "ops/fused/filter.h"
#include "ops/reference/operators.h"

namespace lockstep {
namespace {

using kernels::Section;

template <class Address>
kernels::SsmTensors addresses(const StateSpace& system, Address of) {
  return {of(system.log_step),  of(system.log_decay),
          of(system.frequency), system.b ? of(*system.b) : nullptr,
          of(system.c),         system.p ? of(*system.p) : nullptr,
          of(system.skip)};
}

std::vector<float> unit_circle(int points) {
  std::vector<float> circle;
  for (int j = 0; j < points; ++j) {
    const auto point = portable::circle(static_cast<double>(j) / points);
    circle.insert(circle.end(), {static_cast<float>(point.cos), static_cast<float>(point.sin)});
  }
  return circle;
}

Value record(FusedPass& pass, Value x, const StateSpace& system, int modes) {
  if (int64_t{x.length + 2} * modes * x.width > (1 << 26) || x.length > (1 << 15)) {
    throw NoFusedKernel("the fused S4 kernels take at most 32768 positions and 2^26 terms");
  }
  kernels::Recorder& recorder = pass.recorder();
  const auto kept = [&recorder, x](int rows) {  // (rows, width), unpadded
    return kernels::Rows{recorder.keep(recorder.allocate(1, rows * x.width)).data, x.width};
  };
  const auto per_feature = [&recorder, x](Section section, const auto& stage) {
    recorder.emit_flat(section, x.width, kernels::kLanes, stage);
  };
  const kernels::SsmShape shape{modes, x.length, static_cast<float>(system.frequency_sign)};
  const auto weights = addresses(system, [&](const Param& param) { return pass.weight(param); });
  const kernels::S4Inputs s4{weights, shape, recorder.table(unit_circle(x.length))};
  const int sum_rows = 2 * kernels::S4Inputs::kSums * s4.frequencies();
  const kernels::Rows sums = kept(sum_rows);
  const Filter filter{kept(x.length), x.length, std::nullopt};
  if (system.p) {
    per_feature(Section::kPrepare,
                kernels::S4Kernel{s4, kept(sum_rows * modes), sums, filter.kernel});
  } else {
    per_feature(Section::kPrepare,
                kernels::S4dKernel{weights, shape, kept(x.length * modes), filter.kernel});
  }
  const Value y = filter.forward(pass, x);

  pass.on_backward([=, &pass] {
    const kernels::Rows d_kernel = kept(x.length);
    filter.backward(pass, x, y, d_kernel.data, {});
    const auto gradients =
        addresses(system, [&](const Param& param) { return pass.gradient(param); });
    if (system.p) {
      per_feature(
          Section::kParameters,
          kernels::S4KernelBackward{s4, gradients, sums, kept(sum_rows), d_kernel, kept(modes)});
    } else {
      per_feature(Section::kParameters,
                  kernels::S4dKernelBackward{weights, gradients, shape, d_kernel, kept(modes)});
    }
  });
  return y;
}

}  // namespace

Value convolve_state_space(Value x, const StateSpace& system) {
  const Shape& shape = system.log_decay.shape;
  require(shape.size() == 2 && shape[0] == x.width && system.frequency.shape == shape &&
              element_count(system.log_step.shape) == x.width &&
              element_count(system.skip.shape) == x.width,
          "convolve_state_space: the tensors must have one entry or row a feature");
  for (const auto& param : {system.b, std::optional(system.c), system.p}) {
    require(!param || element_count(param->shape) == 2 * element_count(shape),
            "convolve_state_space: B, C and P must be (width, modes, 2)");
  }
  x.pass->count(x, x.width * (x.length + 1) / 2.0);
  FusedPass* pass = x.pass->fused();
  if (pass == nullptr) return reference::convolve_state_space(x, system);
  return record(*pass, x, system, static_cast<int>(shape[1]));
}

}  // namespace lockstep
