#include "audit/trial.h"

#include <ATen/ScalarOps.h>
#include <ATen/ops/view_as_real.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "audit/sample.h"
#include "audit/twin.h"

namespace lockstep::audit {
namespace {

at::Tensor on_host(const at::Tensor& tensor) {
  return tensor.is_cpu() ? tensor : copy_as_laid_out(tensor, at::kCPU);
}

at::Tensor as_reals(const at::Tensor& tensor) {
  const at::Tensor plain = tensor.resolve_conj().resolve_neg();
  return (plain.is_complex() ? at::view_as_real(plain) : plain)
      .to(at::kDouble, false, false, at::MemoryFormat::Contiguous)
      .contiguous();
}

/// Whole numbers that differ stay different, though a double may hold both alike.
at::Tensor reals_beside(const at::Tensor& actual, const at::Tensor& expected) {
  at::Tensor reals = as_reals(actual);
  if (actual.scalar_type() != at::kLong || expected.scalar_type() != at::kLong) return reals;
  const at::Tensor wanted = expected.reshape_as(actual);
  const at::Tensor hidden = actual.ne(wanted).logical_and(reals.eq(as_reals(wanted)));
  return reals.nextafter(reals.new_zeros({})).where(hidden, reals).contiguous();
}

const Output* find(const std::vector<Output>& outputs, const std::string& name) {
  const auto found = std::ranges::find(outputs, name, &Output::name);
  return found == outputs.end() ? nullptr : &*found;
}

/// Kernels take a layer norm as x·rstd − mean·rstd, in float32. Where a row's values are close
/// together those terms dwarf the result, and no nudge of the inputs shows it. This is their size,
/// for each element of the output or of the input's gradient.
at::Tensor layer_norm_terms(const Call& call) {
  const auto reals = [&](const char* name) { return as_reals(call.argument({name}).toTensor()); };
  int64_t width = 1;
  for (const int64_t size : call.argument({"normalized_shape"}).toIntVector()) width *= size;
  const at::Tensor x = reals("input").view({-1, width});
  const at::Tensor mean = x.mean(1, true);
  const c10::IValue weight = call.argument({"weight"});
  const bool weighted = weight.isTensor() && weight.toTensor().defined();
  const at::Tensor scale = weighted ? reals("weight").flatten().abs() : x.new_ones({width});
  if (!call.name_has({"backward"})) {
    const at::Tensor variance = x.sub(mean).square().mean(1, true);
    return mean.abs().mul(variance.add(call.argument({"eps"}).toDouble()).rsqrt()).mul(scale);
  }
  const at::Tensor rstd = reals("rstd").view({-1, 1});
  const at::Tensor largest = reals("grad_out").view_as(x).abs().mul(scale).amax(1, true);
  return largest.mul(rstd).mul(mean.abs().mul(rstd).add(1)).expand_as(x);
}

class Trial {
 public:
  Trial(const Call& whole, const std::vector<Output>& outputs, const Call& part,
        const TensorMap& pick)
      : whole_(whole), outputs_(outputs), host_(map_tensors(part, [&](const at::Tensor& x) {
          return is_scratch(whole, x) ? at::Tensor() : on_host(x);
        })) {
    // Reading the inputs has waited for the device, and so for a copy that does not block.
    for (const Output& expected : run_twin(host_)) {
      if (!expected.tensor.defined() || expected.tensor.numel() == 0) continue;
      const Output* output = find(outputs, expected.name);
      // A backend may leave out a gradient that is not wanted, or a buffer that it does not need.
      if (output == nullptr ? stand_in_for(whole) != nullptr : !output->tensor.defined()) continue;
      const at::Tensor actual = output == nullptr ? at::Tensor() : pick(output->tensor);
      if (actual.defined() && actual.numel() == 0 && outputs.size() > 1) continue;
      if (!actual.defined() || actual.numel() != expected.tensor.numel()) {
        misshapen_ = expected.name;
        return;
      }
      const at::Tensor reals = reals_beside(on_host(actual), expected.tensor);
      comparisons_.push_back({expected.name,
                              c10::toRealValueType(actual.scalar_type()),
                              actual.is_complex(),
                              reals,
                              as_reals(expected.tensor).view_as(reals),
                              {},
                              budget_for(whole, output->tensor, 0)});
    }
  }

  /// An output's own size is a first guess at that of its terms. Where the guess leaves little
  /// room, nudges of the inputs measure them. A costly twin is repeated only if it leaves none.
  Judgement run(int most_nudges) {
    constexpr int64_t kCostlyElements = 1 << 22;
    constexpr int kEnoughToPass = 8;
    const double ample = most_elements(host_, {}) > kCostlyElements ? 1 : 0.5;
    Judgement judgement = weigh();
    if (judgement.distance.share <= ample || !misshapen_.empty()) return judgement;
    if (whole_.accumulates_in_place) count_accumulated_terms();
    for (OutputPair& c : comparisons_) c.terms = hidden_terms(c);
    judgement = weigh();
    while (nudges_ < most_nudges &&
           judgement.distance.share > (nudges_ < kEnoughToPass ? ample : 1)) {
      for (int more = std::max(nudges_, 1); more > 0; --more) nudge();
      judgement = weigh();
    }
    if (judgement.distance.overflows && near_overflow(*judgement.worst)) {
      judgement.not_judged = "its values overflow";
    }
    return judgement;
  }

 private:
  Judgement weigh() const {
    Judgement judgement;
    judgement.misshapen = misshapen_;
    if (!misshapen_.empty()) {
      judgement.distance.share = std::numeric_limits<double>::infinity();
      return judgement;
    }
    // An output that may only have overflowed must not hide one that is wrong.
    const auto rank = [](const Distance& d) { return d.overflows ? 1 : d.share; };
    for (const OutputPair& comparison : comparisons_) {
      const Distance distance = measure(comparison);
      if (judgement.made == nullptr) judgement.made = newly_made(distance);
      if (judgement.worst && rank(distance) <= rank(judgement.distance)) continue;
      judgement.distance = distance;
      judgement.worst = comparison;
    }
    return judgement;
  }

  /// The infinities of a mask come from a number that was given, and so are not made by any call.
  const char* newly_made(const Distance& distance) const {
    if (!distance.has_nan && !distance.has_infinity) return nullptr;
    bool given_nan = false, given_infinity = false;
    for (size_t i = 0; i < host_.arguments.size(); ++i) {
      if (host_.op.schema().arguments()[i].is_out()) continue;
      const c10::IValue& value = host_.arguments[i];
      for (const at::Tensor& x : value.isDouble() ? Tensors{c10::scalar_to_tensor(value.toDouble())}
                                                  : tensors_in(value)) {
        const at::Tensor reals = as_reals(x);
        given_nan = given_nan || reals.isnan().any().item<bool>();
        given_infinity = given_infinity || reals.isinf().any().item<bool>();
      }
    }
    if (given_nan) return nullptr;
    return distance.has_nan ? "NaN" : given_infinity ? nullptr : "infinity";
  }

  /// On inputs of ones, a sum is the number of its terms.
  void count_accumulated_terms() {
    const std::vector<Output> counts = run_twin(map_tensors(host_, [](const at::Tensor& x) {
      return x.is_floating_point() ? x.new_ones(x.sizes()) : x;
    }));
    for (OutputPair& c : comparisons_) {
      double most = as_reals(find(counts, c.name)->tensor).abs().max().item<double>();
      // A norm's centred inputs are then zero. Its weights' gradients have a term for each row.
      if (most == 0) most = 1.0 * tensors_in(host_.arguments).at(0).numel() / c.actual.numel();
      c.budget = budget_for(whole_, find(outputs_, c.name)->tensor, most);
    }
  }

  /// Terms that cancel inside a kernel, where no nudge reaches. Mostly none.
  at::Tensor hidden_terms(const OutputPair& c) const {
    if (whole_.name_has({"::gelu"})) {  // x(1 + erf)/2
      return as_reals(tensors_in(host_.arguments).at(0)).abs().nan_to_num(0, 0);
    }
    if (whole_.name_has({"::native_layer_norm"}) && c.name == "result[0]") {
      const at::Tensor terms = layer_norm_terms(host_).mul(roundoff(at::kFloat) / roundoff(c.type));
      return terms.nan_to_num(0, 0).contiguous().view_as(c.expected);
    }
    if (whole_.name_has({"_fused_adam"}) && c.name.starts_with("self")) {  // a step over 1 − β₂ᵗ
      const at::Tensor before = as_reals(find(outputs_of(host_, {}), c.name)->tensor);
      return c.expected.sub(before)
          .abs()
          .div(1 - host_.argument({"beta2"}).toDouble())
          .nan_to_num(0, 0);
    }
    return {};
  }

  /// Sets each element's terms to the root mean square of its moves so far.
  void nudge() {
    double size = coarsest_roundoff(tensors_in(host_.arguments));
    for (const OutputPair& c : comparisons_) size = std::max(size, roundoff(c.type));
    ++nudges_;
    if (size == 0) return;
    const std::vector<Output> moved = run_twin(nudged(host_, size, nudges_));
    for (OutputPair& c : comparisons_) {
      const at::Tensor there = as_reals(find(moved, c.name)->tensor);
      if (there.numel() != c.expected.numel()) continue;
      const at::Tensor square =
          there.view_as(c.expected).sub(c.expected).div_(size).square_().nan_to_num_(0, 0);
      at::Tensor& squares = squared_moves_[c.name];
      squares = squares.defined() ? squares.add_(square) : square;
      c.terms = squares.div(nudges_).sqrt_();
      if (const at::Tensor hidden = hidden_terms(c); hidden.defined()) c.terms.clamp_min_(hidden);
    }
  }

  /// Whether a healthy kernel's partial results may have left their type's range. Then it is open
  /// which elements are infinite and which are NaN. Inputs far below zero are masks.
  bool near_overflow(const OutputPair& comparison) const {
    const double edge = comparison.type == at::kHalf ? 0x1p12 : 0x1p60;
    const auto past = [&](const at::Tensor& x) { return !(x.max().item<double>() < edge); };
    return past(comparison.expected.abs()) ||
           std::ranges::any_of(tensors_in(host_.arguments), [&](const at::Tensor& x) {
             return x.is_floating_point() && x.numel() > 0 && past(x);
           });
  }

  const Call& whole_;
  const std::vector<Output>& outputs_;
  Call host_;
  std::vector<OutputPair> comparisons_;
  std::string misshapen_;
  int nudges_ = 0;
  std::map<std::string, at::Tensor> squared_moves_;  // by output, summed over the nudges
};

}  // namespace

Judgement try_against_twin(const Call& whole, const std::vector<Output>& outputs, const Call& part,
                           const TensorMap& pick, int most_nudges) {
  return Trial(whole, outputs, part, pick).run(most_nudges);
}

}  // namespace lockstep::audit
