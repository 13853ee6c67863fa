#include <algorithm>

#include "ops/fused/pass.h"
#include "ops/reference/operators.h"

namespace lockstep {

Value selective_scan(Value u, Value delta, Value b, Value c, const Param& log_rate,
                     const Param& skip) {
  const int width = u.width;
  const int state = b.width;
  require(same_shape(u, delta) && same_shape(b, c) && same_rows(u, b),
          "selective_scan: the shapes differ");
  require(log_rate.shape == Shape{width, state} && skip.shape == Shape{width},
          "selective_scan: the rates must be (width, state) and the skip (width)");
  u.pass->count(u, 3.0 * width * state);
  FusedPass* pass = u.pass->fused();
  if (pass == nullptr) return reference::selective_scan(u, delta, b, c, log_rate, skip);

  const auto by_state = [=](int n, int feature) { return feature * state + n; };
  const kernels::Rows rates = pass->reordered(log_rate, state, width, by_state, /*as_rates=*/true);
  constexpr int kSegment = kernels::ScanSegment::kMost;
  if (int64_t{state} * width * std::max(kSegment, u.length / kSegment) > (1 << 24)) {
    throw NoFusedKernel("the fused Mamba scan takes at most 2^24 states at once");
  }
  const int saved_states = (u.length - 1) / kSegment * state * width;
  const Buffer between = pass->allocate(u, kernels::ceil_div(saved_states, u.length));
  const auto inputs = [=] {
    return kernels::ScanInputs{
        pass->use(u), pass->use(delta),   pass->use(b), pass->use(c), pass->use(between),
        rates,        pass->weight(skip), width,        state,        u.length};
  };
  const auto scratch = [=](int positions) {
    return pass->use(pass->recorder().allocate_scratch(positions * state * width));
  };
  const auto states = [=] { return scratch(std::min(kSegment, u.length)); };
  const Value y = pass->create(u, width);
  if (pass->wide()) {
    pass->per_line(u, kernels::WideScan{inputs(), pass->use(y)});
  } else {
    pass->per_line(u, kernels::SelectiveScan{inputs(), states(), pass->use(y)});
  }
  pass->on_backward([=] {
    const Buffer dy = pass->gradient(y);
    const Buffer rate_terms =
        pass->buffer(pass->create(u, kernels::ceil_div(state * width, u.length)));
    const Buffer skip_terms = pass->allocate(u, width);
    const auto into = [=](Value x) { return pass->use(pass->new_gradient(x)); };
    const kernels::ScanGradients d{.out = pass->use(dy),
                                   .u = into(u),
                                   .delta = into(delta),
                                   .b = into(b),
                                   .c = into(c),
                                   .rate_terms = pass->use(rate_terms),
                                   .skip_terms = pass->use(skip_terms)};
    if (pass->wide()) {
      pass->per_line(
          u, kernels::WideScanBackward{inputs(), d, pass->use(pass->allocate(u, between.width))});
    } else {
      pass->per_line(
          u, kernels::SelectiveScanBackward{inputs(), d, states(), states(), states(), scratch(1)});
    }
    pass->sum_columns(u, rate_terms, state * width, u.length, pass->gradient(log_rate),
                      pass->order(state, width, by_state));
    pass->sum_into(skip, u, skip_terms);
  });
  return y;
}

}  // namespace lockstep
