#include <algorithm>

#include "models/mixers.h"

namespace lockstep {
namespace {

constexpr int kTaps = 3;

}  // namespace

Mixer make_cnn(const ParameterScope& scope, const ModelDefinition& sizes, int /*sweep*/) {
  const Affine filter = scope.convolution("convs.0", sizes.width, sizes.width, kTaps);
  return [=](Value x) { return activate(Activation::kGelu, convolve(x, filter, 1, 1)); };
}

Mixer make_tcn(const ParameterScope& scope, const ModelDefinition& sizes, int sweep) {
  const Affine first = scope.convolution("convs.0", sizes.width, sizes.width, kTaps);
  const Affine second = scope.convolution("convs.1", sizes.width, sizes.width, kTaps);
  return [=](Value x) {
    // From the line's length up, every dilation reads the same zeros.
    const int dilation = std::min(1 << std::min(sweep, 30), x.length);
    for (const Affine& filter : {first, second}) {
      x = activate(Activation::kRelu, convolve(x, filter, (kTaps - 1) * dilation, dilation));
    }
    return x;
  };
}

}  // namespace lockstep
