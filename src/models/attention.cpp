#include "models/mixers.h"

namespace lockstep {

Mixer make_attention(const ParameterScope& scope, const ModelDefinition& sizes, int /*sweep*/) {
  const int width = sizes.width;
  const int heads = sizes.heads;
  if (width % heads != 0) throw Error("heads: must divide the width");
  const Affine norm1 = scope.layer_norm("norm1", width);
  const Affine qkv = scope.linear("qkv", width, 3 * width, false);
  const Affine proj = scope.linear("proj", width, width);
  const Affine norm2 = scope.layer_norm("norm2", width);
  const Affine widen = scope.linear("mlp.0", width, 2 * width);
  const Affine narrow = scope.linear("mlp.2", 2 * width, width);
  return [=](Value x) {
    const auto parts = split(linear(normalize(x, norm1), qkv), {width, width, width});
    x = x + linear(attend(parts[0], parts[1], parts[2], heads), proj);
    return x + linear(activate(Activation::kGelu, linear(normalize(x, norm2), widen)), narrow);
  };
}

}  // namespace lockstep
