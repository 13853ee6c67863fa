#include "ops/fused/pass.h"
#include "ops/reference/operators.h"

namespace lockstep {

std::pair<Value, Value> rotate(Value key, Value query, const Param& key_bias,
                               const Param& query_bias, Value turn, Value delta) {
  const kernels::RotaryShape shape{delta.width, key.width, key.length};
  const int all = shape.heads * shape.width;
  require(same_shape(key, query) && same_rows(key, turn) && same_rows(key, delta),
          "rotate: the shapes differ");
  require(4 * turn.width == key.width && element_count(key_bias.shape) == all &&
              element_count(query_bias.shape) == all,
          "rotate: there must be width/4 turns, and a bias for each head");
  FusedPass* pass = key.pass->fused();
  if (pass == nullptr) {
    return {reference::rotate(key, key_bias, turn, delta),
            reference::rotate(query, query_bias, turn, delta)};
  }

  const Value k = pass->create(key, all);
  const Value q = pass->create(key, all);
  const Buffer speed = pass->allocate(key, shape.width / 2);
  const Buffer sin = pass->allocate(key, all / 2);
  const Buffer cos = pass->allocate(key, all / 2);
  pass->per_line(key, kernels::Rotate{{pass->use(key), pass->use(query)},
                                      {pass->weight(key_bias), pass->weight(query_bias)},
                                      {pass->use(k), pass->use(q)},
                                      pass->use(turn),
                                      pass->use(delta),
                                      pass->use(speed),
                                      pass->use(sin),
                                      pass->use(cos),
                                      shape});
  pass->on_backward([=] {
    const Buffer dk = pass->gradient(k);
    const Buffer dq = pass->gradient(q);
    const Buffer key_terms = pass->allocate(key, all);
    const Buffer query_terms = pass->allocate(key, all);
    const auto into = [=](Value x) { return pass->use(pass->new_gradient(x)); };
    pass->per_line(key, kernels::RotateBackward{{pass->use(k), pass->use(q)},
                                                {pass->use(dk), pass->use(dq)},
                                                {pass->use(key_terms), pass->use(query_terms)},
                                                {into(key), into(query)},
                                                pass->use(delta),
                                                pass->use(speed),
                                                pass->use(sin),
                                                pass->use(cos),
                                                pass->use(pass->allocate(key, all / 2)),
                                                into(turn),
                                                into(delta),
                                                shape});
    pass->sum_into(key_bias, key, key_terms);
    pass->sum_into(query_bias, key, query_terms);
  });
  return {k, q};
}

}  // namespace lockstep
