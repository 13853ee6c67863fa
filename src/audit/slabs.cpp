#include "audit/slabs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "audit/sample.h"
#include "audit/trial.h"

namespace lockstep::audit {
namespace {

constexpr int64_t kMostInSlab = 1 << 21;  // elements of any tensor: 16 MiB in float64

/// A box of the first output.
struct Slab {
  std::vector<int64_t> starts, lengths;

  at::Tensor rows(const at::Tensor& x, int64_t own, int64_t d) const {
    return x.narrow(own, starts.at(d), lengths.at(d));
  }

  /// As Python writes it.
  std::string text() const {
    std::vector<std::string> ranges;
    for (size_t d = 0; d < starts.size(); ++d)
      ranges.push_back(fmt::format("{}:{}", starts[d], starts[d] + lengths[d]));
    return fmt::format("[{}]", fmt::join(ranges, ", "));
  }
};

/// A view is copied to the host with the memory between its elements, so a sparse one is packed.
at::Tensor packed(const at::Tensor& x) {
  return x.is_cpu() || run_length(x) <= 2 * kMostInSlab ? x : x.contiguous();
}

/// Whether its elements are known to be apart, so that a slab that fails proves a fault.
bool has_separate_elements(const Call& call) {
  return call.rule.cut == Cut::kProduct || call.rule.pointwise;
}

Part part_for(const Call& call, const at::Tensor& first, const Slab& slab) {
  if (!has_separate_elements(call)) {
    return cut_alike(
        call, first, std::ssize(slab.lengths),
        [slab](const at::Tensor& x, int64_t own, int64_t d) { return slab.rows(x, own, d); });
  }
  const TensorMap broadcast = [slab, dimensions = first.dim()](const at::Tensor& x) {
    at::Tensor part = x;
    for (int64_t own = 0; own < x.dim(); ++own) {
      if (x.size(own) > 1) part = slab.rows(part, own, own + dimensions - x.dim());
    }
    return part;
  };
  if (call.rule.pointwise) return {map_tensors(call, broadcast), broadcast};
  Call part = call;
  int64_t factor = call.argument({"mat1"}).isNone() ? 0 : -1;  // addmm's bias comes before them
  for (c10::IValue& argument : part.arguments) {
    argument = map_tensors(argument, [&](const at::Tensor& x) {
      return factor == 0 || factor == 1 ? slab.rows(x, factor, factor) : broadcast(x);
    });
    ++factor;
  }
  return {part, broadcast};
}

/// Halves a slab until its tensors are small, or it does no good.
void divide(const Call& call, const at::Tensor& first, const Slab& slab, std::vector<Slab>& slabs) {
  constexpr int64_t kLeastSide = 64;  // of a product's, whose factors are read once for each slab
  const auto size_of = [&](const Slab& some) {
    const Part part = part_for(call, first, some);
    return std::max(most_elements(part.call, {}), part.pick(first).numel());
  };
  const bool product = call.rule.cut == Cut::kProduct;
  // Later dimensions are the likelier to depend on each other.
  const auto side = product ? std::ranges::max_element(slab.lengths)
                            : std::ranges::find_if(slab.lengths, [](int64_t n) { return n > 1; });
  if (side == slab.lengths.end() || size_of(slab) <= kMostInSlab) return slabs.push_back(slab);
  const auto d = side - slab.lengths.begin();
  Slab before = slab;
  before.lengths[d] /= 2;
  Slab after = slab;
  after.starts[d] += before.lengths[d];
  after.lengths[d] -= before.lengths[d];
  if (product ? *side < 2 * kLeastSide : size_of(before) == size_of(slab))
    return slabs.push_back(slab);
  divide(call, first, before, slabs);
  divide(call, first, after, slabs);
}

}  // namespace

std::optional<Judgement> judge_in_slabs(const Call& call, const std::vector<Output>& outputs,
                                        int most_nudges) {
  const at::Tensor& first = outputs.at(0).tensor;
  const bool separate = has_separate_elements(call);
  if (!first.defined() || !(separate || call.rule.cut == Cut::kAlike)) return std::nullopt;
  const int64_t dimensions =
      separate ? first.dim() : std::min(dimensions_to_cut(call, first), first.dim() - 1);
  if (dimensions < 1) return std::nullopt;
  std::vector<Slab> slabs;
  Judgement all;
  try {
    divide(call, first,
           {std::vector<int64_t>(dimensions), first.sizes().slice(0, dimensions).vec()}, slabs);
    if (slabs.size() == 1) return std::nullopt;
    for (const Slab& slab : slabs) {
      const Part part = part_for(call, first, slab);
      if (most_elements(part.call, {}) > kMostWhole) return std::nullopt;
      const TensorMap pick = [&](const at::Tensor& y) { return packed(part.pick(y)); };
      Judgement one = try_against_twin(call, outputs, {map_tensors(part.call, packed), pick},
                                       separate ? most_nudges : 2);
      if (!one.worst || (one.is_wrong() && !separate)) return std::nullopt;
      one.worst->name += slab.text();
      all.take_in(std::move(one));
      if (all.is_wrong()) break;
    }
  } catch (const std::exception&) {  // a slab's sizes do not fit each other
    return std::nullopt;
  }
  return all;
}

}  // namespace lockstep::audit
