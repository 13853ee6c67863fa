#include "ops/fused/linear.h"
#include "ops/reference/operators.h"

namespace lockstep {
namespace {

template <class Cell>
Value recur(Value x, const Affine& input, const Affine& hidden,
            decltype(reference::lstm) fallback) {
  const int width = x.width;
  const int gates = Cell::kGates * width;
  for (const Affine* map : {&input, &hidden}) {
    require(map->weight.shape == Shape{gates, width} && map->bias && bias_fits(*map, gates),
            "lstm, gru: the weights must be (gates·width, width), with biases");
  }
  x.pass->count(x, 2.0 * gates * width);
  FusedPass* pass = x.pass->fused();
  if (pass == nullptr) return fallback(x, input, hidden);

  const Value from_input = fused_linear(*pass, x, {input.weight, gates, width, {}}, input.bias);
  const WeightView weight{hidden.weight, gates, width, {}};
  const kernels::Rows transposed = weight.transposed(*pass);
  const Value y = pass->create(x, width);
  const Buffer previous = pass->allocate(x, width);
  const Buffer saved = pass->allocate(x, Cell::kSaved * width);
  pass->per_line(
      x, kernels::Recurrence<Cell>{pass->use(from_input), pass->use(pass->allocate(x, gates)),
                                   pass->use(y), pass->use(previous), pass->use(saved), transposed,
                                   pass->weight(hidden.bias), width, x.length});
  pass->on_backward([=] {
    const Buffer dy = pass->gradient(y);
    const Buffer d_input = pass->new_gradient(from_input);
    const kernels::Rows plain = weight.plain(*pass);
    const Buffer d_hidden = Cell::kOneGradient ? d_input : pass->allocate(x, gates);
    pass->per_line(x, kernels::RecurrenceBackward<Cell>{
                          pass->use(dy), pass->use(previous), pass->use(saved), pass->use(d_input),
                          pass->use(d_hidden), pass->use(pass->allocate(x, 2 * width)), plain,
                          width, x.length});
    weight.sum_gradient(*pass, x, d_hidden, previous);
    pass->sum_into(*hidden.bias, x, d_hidden);
  });
  return y;
}

}  // namespace

Value lstm(Value x, const Affine& input, const Affine& hidden) {
  return recur<kernels::LstmCell>(x, input, hidden, reference::lstm);
}

Value gru(Value x, const Affine& input, const Affine& hidden) {
  return recur<kernels::GruCell>(x, input, hidden, reference::gru);
}

}  // namespace lockstep
