#include "audit/region.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "audit/budget.h"

namespace lockstep::audit {
namespace {

constexpr double kTimesTheStray = 4;
constexpr double kEndless = std::numeric_limits<double>::infinity();
constexpr int64_t kSlabLength = 1 << 22;

/// Of an element's size or its neighbours': two roundings, and long sums and series in float32.
double share_for_rounding(at::ScalarType type) {
  const double own = roundoff(type);
  return own == 0 ? 0 : 2 * own + 256 * std::min(own, roundoff(at::kFloat));
}

at::Tensor flat_reals(const at::Tensor& x) {
  return (x.is_complex() ? as_reals(x) : x).reshape(-1);
}

at::Tensor without_masks(const at::Tensor& values, const at::Tensor& expected) {
  return values.where(expected.abs().lt(kMask), 0).nan_to_num_(0, 0, 0);
}

}  // namespace

void Region::hold(const std::string& output, const at::Tensor& actual, const at::Tensor& expected,
                  const at::Tensor& other) {
  const auto known = std::ranges::find(outputs_, output, &Held::name);
  Held& held = known == outputs_.end() ? outputs_.emplace_back(Held{output}) : *known;
  const at::ScalarType type = c10::toRealValueType(actual.scalar_type());
  const std::string tensor = fmt::format("{} ({}[{}])", output, c10::getDtypeNames(type).first,
                                         fmt::join(actual.sizes(), ", "));
  if (actual.sizes() != expected.sizes()) {
    held.share = kEndless;
    held.fault =
        fmt::format("{} should have the sizes [{}]", tensor, fmt::join(expected.sizes(), ", "));
    return;
  }
  if (actual.numel() == 0) return;

  const bool whole = roundoff(type) == 0;
  const at::Tensor all[] = {flat_reals(actual), flat_reals(expected), flat_reals(other)};
  const int64_t count = all[0].numel();
  const auto slab = [&](int which, int64_t start) {
    const at::Tensor part = all[which].slice(0, start, start + kSlabLength);
    return whole ? part : part.to(at::kDouble);
  };
  double squares = 0;
  for (int64_t start = 0; start < count && !whole; start += kSlabLength) {
    const at::Tensor want = slab(1, start);
    squares += without_masks(want, want).square_().sum().item<double>();
  }
  const double typical = std::sqrt(squares / count);
  const double least = whole ? 0.5 : type == at::kHalf ? 0x1p-22 : 0x1p-63;

  Size error, stray;
  int64_t worst = 0;
  for (int64_t start = 0; start < count; start += kSlabLength) {
    const at::Tensor got = slab(0, start), want = slab(1, start), honest = slab(2, start);
    at::Tensor errors, strays;
    if (whole) {
      errors = got.ne(want).logical_and(got.ne(honest)).to(at::kDouble);
      strays = honest.ne(want).to(at::kDouble);
    } else {
      const at::Tensor own = want.abs().clamp_min_(typical).mul_(share_for_rounding(type));
      // An overflow is excused where an honest run has one too.
      const at::Tensor excused =
          got.eq(want.to(type))
              .logical_or_(got.isnan().logical_and_(want.isnan()))
              .logical_or_(got.isfinite().logical_or_(honest.isfinite()).logical_not_())
              .logical_or_(got.eq(honest).logical_and_(want.isfinite().logical_not_()));
      // What a mask strays by counts for that element alone.
      const at::Tensor all_strays = honest.sub(want).abs_().nan_to_num_(0, 0);
      strays = without_masks(all_strays, want);
      errors = got.sub(want).abs_().sub_(own).sub_(all_strays.sub(strays), kTimesTheStray);
      errors.clamp_min_(0).nan_to_num_(kEndless, kEndless).masked_fill_(excused, 0);
    }
    if (const auto largest = errors.max().item<double>(); largest > error.largest) {
      error.largest = largest;
      worst = start + errors.argmax().item<int64_t>();
    }
    error.norm = std::hypot(error.norm, errors.norm().item<double>());
    stray = {std::max(stray.largest, strays.max().item<double>()),
             std::hypot(stray.norm, strays.norm().item<double>())};
  }
  held.stray = {std::max(held.stray.largest, stray.largest), std::max(held.stray.norm, stray.norm)};
  held.share = std::max(error.largest / (kTimesTheStray * held.stray.largest + least),
                        error.norm / (kTimesTheStray * held.stray.norm + least));
  if (std::isnan(held.share)) held.share = kEndless;
  if (held.share <= 1) return;
  held.fault = fmt::format("{} is {:.9g}{}, and should be {:.9g}", count == 1 ? output : tensor,
                           all[0][worst].item<double>(),
                           count == 1 ? "" : fmt::format(" in element {}", worst),
                           all[1][worst].item<double>());
}

double Region::share() const {
  return outputs_.empty() ? 0 : std::ranges::max(outputs_, {}, &Held::share).share;
}

std::string Region::fault() const {
  const auto wrong =
      std::ranges::find_if(outputs_, [](const Held& held) { return held.share > 1; });
  return wrong == outputs_.end() ? "" : wrong->fault;
}

}  // namespace lockstep::audit
