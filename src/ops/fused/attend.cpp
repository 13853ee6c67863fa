#include <cmath>

#include "ops/fused/pass.h"
#include "ops/reference/operators.h"

namespace lockstep {

Value attend(Value query, Value key, Value value, int heads) {
  require(same_shape(query, key) && same_shape(query, value), "attend: the shapes differ");
  require(heads > 0 && query.width % heads == 0, "attend: the heads must divide the width");
  query.pass->count(query, 2.0 * query.length * query.width);
  FusedPass* pass = query.pass->fused();
  if (pass == nullptr) return reference::attend(query, key, value, heads);

  const int head_width = query.width / heads;
  if (head_width > kernels::AttentionInputs::kWidestHead) {
    throw NoFusedKernel("fused attention takes heads of at most 32 features");
  }
  // Short lines stay within a tile. Long ones are shared out, at the cost of a launch.
  const bool shared = query.length > 4 * kernels::kLanes;
  const auto emit = [=](const auto& stage) {
    pass->emit(query, shared ? kernels::kLanes : query.length, shared, stage);
  };
  const auto read = [=](const auto& x) { return shared ? pass->use_whole(x) : pass->use(x); };
  const Buffer softmax = pass->allocate(query, 2 * heads);
  const auto inputs = [=] {
    return kernels::AttentionInputs{
        read(query), read(key),  read(value),  read(softmax),
        heads,       head_width, query.length, static_cast<float>(1 / std::sqrt(head_width))};
  };
  const Value y = pass->create(query, query.width);
  emit(kernels::Attend{inputs(), pass->use(y)});
  pass->on_backward([=] {
    const Buffer dy = pass->gradient(y);
    const Buffer baseline = pass->allocate(query, heads);
    pass->emit(
        query, shared ? kernels::kLanes : query.length, false,
        kernels::AttendQueryBackward{inputs(), pass->use(y), pass->use(dy),
                                     pass->use(pass->new_gradient(query)), pass->use(baseline)});
    emit(kernels::AttendKeyBackward{inputs(), read(dy), read(baseline),
                                    pass->use(pass->new_gradient(key)),
                                    pass->use(pass->new_gradient(value))});
  });
  return y;
}

}  // namespace lockstep
