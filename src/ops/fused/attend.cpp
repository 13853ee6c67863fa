#include <algorithm>
#include <bit>
#include <cmath>

#include "ops/fused/block_attention.h"
#include "ops/reference/operators.h"

namespace lockstep {
namespace {

/// Short lines stay in their layer's launch, where its kernel takes such heads. Several teams
/// share each long one.
kernels::Placement place_attention(const FusedPass& pass, Value query, int heads, int roles) {
  kernels::Placement placement{.space = FusedPass::space(query), .granule = query.length};
  const bool is_long = query.length > 4 * kernels::kLanes;
  const int head_width = query.width / heads;
  const bool is_narrow = !pass.wide() && head_width == kernels::kNarrowHead;
  if (is_long || !(is_narrow || pass.tiling().whole_chunks)) {
    const bool is_usual = std::ranges::count(kernels::kFastHeads, head_width) > 0;
    placement.kernel = is_usual ? kernels::Kernel::kAttention : kernels::Kernel::kAnyAttention;
  }
  if (is_long) {
    const int items = roles * heads * kernels::ceil_div(query.length, kernels::kWarpPositions);
    placement.parts = kernels::ceil_div(items, kernels::kAttentionWarps);
  }
  return placement;
}

Value attend_in_blocks(FusedPass& pass, Value query, Value key, Value value, int heads) {
  const Value y = pass.create(query, query.width);
  const BlockAttention attention(pass, FusedPass::space(query), {query.width / heads, heads, heads},
                                 BlockAttention::Form::kWhole);
  attention.forward({pass.buffer(query), pass.buffer(key), pass.buffer(value)}, pass.buffer(y));
  pass.on_backward([=, &pass] {
    const Buffer dy = pass.gradient(y);
    attention.backward(
        pass.buffer(y), dy,
        {pass.new_gradient(query), pass.new_gradient(key), pass.new_gradient(value)});
  });
  return y;
}

}  // namespace

Value attend(Value query, Value key, Value value, int heads) {
  require(same_shape(query, key) && same_shape(query, value), "attend: the shapes differ");
  require(heads > 0 && query.width % heads == 0, "attend: the heads must divide the width");
  query.pass->count(query, 2.0 * query.length * query.width);
  FusedPass* pass = query.pass->fused();
  if (pass == nullptr) return reference::attend(query, key, value, heads);

  const int head_width = query.width / heads;
  if (head_width > kernels::kWidestHead) {
    throw NoFusedKernel("fused attention takes heads of at most 128 features");
  }
  if (pass->snaps(head_width) && std::has_single_bit(static_cast<unsigned>(head_width)))
    return attend_in_blocks(*pass, query, key, value, heads);
  const Buffer notes = pass->allocate(query, heads * kernels::Passing::kNotes);
  const auto inputs = [=] {
    return kernels::AttentionInputs{.query = pass->use(query),
                                    .key = pass->use(key),
                                    .value = pass->use(value),
                                    .notes = pass->use(notes),
                                    .heads = heads,
                                    .head_width = head_width,
                                    .length = query.length,
                                    .scale = static_cast<float>(1 / std::sqrt(head_width))};
  };
  const Value y = pass->create(query, query.width);
  pass->emit(place_attention(*pass, query, heads, 1), kernels::Attend{inputs(), pass->use(y)});
  pass->on_backward([=] {
    const Buffer dy = pass->gradient(y);
    const auto into = [=](Value x) { return pass->use(pass->new_gradient(x)); };
    pass->per_row(query, kernels::AttendMean{pass->use(y), pass->use(dy), pass->use(notes), heads,
                                             head_width});
    pass->emit(
        place_attention(*pass, query, heads, 2),
        kernels::AttendBackward{inputs(), pass->use(dy), into(query), into(key), into(value)});
  });
  return y;
}

}  // namespace lockstep
