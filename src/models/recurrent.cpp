#include <cmath>

#include "models/mixers.h"

namespace lockstep {
namespace {

Mixer make_recurrent(const ParameterScope& scope, int width, int gates, decltype(lstm) sweep) {
  const double bound = 1 / std::sqrt(width);
  const int rows = gates * width;
  Affine input{scope.uniform("rnn.weight_ih_l0", {rows, width}, bound), {}};
  Affine hidden{scope.uniform("rnn.weight_hh_l0", {rows, width}, bound), {}};
  input.bias = scope.uniform("rnn.bias_ih_l0", {rows}, bound);
  hidden.bias = scope.uniform("rnn.bias_hh_l0", {rows}, bound);
  return [=](Value x) { return sweep(x, input, hidden); };
}

}  // namespace

Mixer make_lstm(const ParameterScope& scope, const ModelDefinition& sizes, int /*sweep*/) {
  return make_recurrent(scope, sizes.width, 4, lstm);
}

Mixer make_gru(const ParameterScope& scope, const ModelDefinition& sizes, int /*sweep*/) {
  return make_recurrent(scope, sizes.width, 3, gru);
}

}  // namespace lockstep
