#pragma once

// Starting values that several mixers share.

#include <algorithm>

#include "core/portable_math.h"
#include "lockstep/mixer.h"

namespace lockstep {

/// Element i is `value(i, random)`, rounded once.
template <class F>
ParameterScope::Fill each_element(F value) {
  return [=](std::span<float> values, RandomStream& random) {
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = static_cast<float>(value(static_cast<int>(i), random));
    }
  };
}

inline double draw_log_step(int /*index*/, RandomStream& random) {
  return random.uniform(portable::log(0.001), portable::log(0.1));
}

/// The number whose softplus is a drawn step.
inline double draw_step_bias(int index, RandomStream& random) {
  const double step = std::max(portable::exp(draw_log_step(index, random)), 1e-4);
  return step + portable::log(1 - portable::exp(-step));
}

}  // namespace lockstep
