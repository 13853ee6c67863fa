// Operators that compute nothing going forward.

#include <algorithm>
#include <numeric>

#include "ops/fused/pass.h"
#include "ops/reference/operators.h"

namespace lockstep {

std::vector<Value> split(Value x, const std::vector<int>& widths) {
  require(std::accumulate(widths.begin(), widths.end(), 0) == x.width &&
              std::all_of(widths.begin(), widths.end(), [](int width) { return width > 0; }),
          "split: the parts must be positive and add up to the width");
  FusedPass* pass = x.pass->fused();
  if (pass == nullptr) return reference::split(x, widths);

  const Buffer dx = pass->allocate(x, x.width);
  std::vector<Value> parts;
  int first = 0;
  for (const int width : widths) {
    parts.push_back(pass->wrap(FusedPass::space(x), pass->buffer(x).columns(first, width)));
    pass->set_gradient_home(parts.back(), dx.columns(first, width));
    first += width;
  }
  pass->on_backward([=] {
    for (const Value& part : parts) pass->gradient(part);
    pass->add_gradient(x, dx);
  });
  return parts;
}

Value broadcast(const Param& param, Value like) {
  FusedPass* pass = like.pass->fused();
  if (pass == nullptr) return reference::broadcast(param, like);

  const int width = static_cast<int>(element_count(param.shape));
  const Value y = pass->wrap(FusedPass::space(like), {-1, pass->weight(param), 0, width, 0});
  pass->on_backward([=] { pass->sum_into(param, y, pass->gradient(y)); });
  return y;
}

Value as_value(const Param& param, Pass& any_pass) {
  require(param.shape.size() == 3, "as_value: the parameter must be (lines, length, width)");
  FusedPass* pass = any_pass.fused();
  if (pass == nullptr) return reference::as_value(param, any_pass);

  const auto size = [&](int dimension) { return static_cast<int>(param.shape[dimension]); };
  const Value y = pass->wrap({size(0), size(1)}, {-1, pass->weight(param), 0, size(2), size(2)});
  pass->set_gradient_home(y, {-1, pass->gradient(param), 0, size(2), size(2)});
  pass->on_backward([=] { pass->gradient(y); });
  return y;
}

}  // namespace lockstep
