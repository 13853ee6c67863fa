#include "audit/judge.h"

#include <algorithm>

#include "audit/sample.h"
#include "audit/trial.h"
#include "audit/twin.h"
#include "core/text.h"
#include "lockstep/error.h"

namespace lockstep::audit {
namespace {

constexpr int64_t kMostWhole = 1 << 28;  // 2 GiB in float64

/// The length of an operator's lists, if it treats each of their items apart; otherwise 0.
size_t separate_items(const Call& call) {
  const bool apart =
      call.name_has({"::_foreach_", "::_fused_"}) && call.arguments[0].isTensorList();
  return apart ? call.arguments[0].toListRef().size() : 0;
}

Call with_one_item(Call call, size_t item) {
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    c10::IValue& value = call.arguments[i];
    if (value.isList() && !value.toListRef().empty()) {
      c10::impl::GenericList alone(value.toList().elementType());
      alone.push_back(value.toListRef().at(item));
      value = alone;
    } else if (call.op.schema().arguments()[i].name() == "scalars") {  // a list as a tensor
      value = value.toTensor().narrow(0, static_cast<int64_t>(item), 1);
    }
  }
  return call;
}

/// An optimizer's lists hold a whole model, which may not fit in memory in float64.
Judgement judge_each_item(const Call& call, const std::vector<Output>& outputs, int most_nudges,
                          bool whole) {
  Judgement all;
  for (size_t item = 0; item < separate_items(call); ++item) {
    const std::string index = "[" + std::to_string(item) + "]";
    std::vector<Output> own;
    for (const auto& [name, tensor] : outputs) {
      if (name.ends_with(index)) own.push_back({name.substr(0, name.rfind('[')) + "[0]", tensor});
    }
    Judgement one = judge(with_one_item(call, item), own, most_nudges, whole);
    if (one.is_wrong()) {
      std::string& name = one.worst ? one.worst->name : one.misshapen;
      name = name.substr(0, name.rfind('[')) + index;
      return one;
    }
    if (!one.not_judged.empty()) all.not_judged = one.not_judged;
    all.sampled |= one.sampled;
    if (all.made == nullptr) all.made = one.made;
    all.distance.share = std::max(all.distance.share, one.distance.share);
  }
  return all;
}

}  // namespace

std::string reason_to_pass_over(const Call& call) {
  if (!call.op.operator_name().name.starts_with("aten::")) return "it is not LibTorch's own";
  if (call.op.hasTag(at::Tag::nondeterministic_seeded) || stand_in_for(call) != nullptr) {
    const c10::IValue dropout = call.argument({"dropout_p", "dropout"});
    const bool draws = dropout.isDouble() ? dropout.toDouble() != 0 : stand_in_for(call) == nullptr;
    const bool computes = dropout.isDouble() || call.name_has({"dropout", "rrelu"});
    if (draws) return computes ? "its arithmetic is mixed with random draws" : kOnlyDraws;
  }
  if (call.name_has({"_ctc_loss", "_embedding_bag", "linalg_eig", "_svd", "linalg_qr", "linalg_lu",
                     "nextafter"})) {
    return "its results differ between backends or types by design";
  }
  return {};
}

Judgement judge(const Call& call, const std::vector<Output>& outputs, int most_nudges, bool whole) {
  try {
    for (const auto& [name, tensor] : outputs) {
      if (tensor.defined() && tensor.is_floating_point() && roundoff(tensor.scalar_type()) == 0) {
        throw Error("its output's type has no budget");
      }
    }
    const bool fits = most_elements(call, outputs) <= kMostWhole;
    if (is_sampled(call, outputs)) {
      if (separate_items(call) > 1) return judge_each_item(call, outputs, most_nudges, whole);
      if (!whole || !fits) {
        if (auto judgement = judge_sample(call, outputs)) return *judgement;
      }
    }
    if (!fits) throw Error("it is too large to repeat whole");
    return try_against_twin(call, outputs, call, std::identity(), most_nudges);
  } catch (const std::exception& error) {
    Judgement judgement;
    const std::string why = error.what();
    judgement.not_judged = dynamic_cast<const Error*>(&error) != nullptr
                               ? why
                               : "the CPU could not repeat it in float64: " + first_sentence(why);
    return judgement;
  }
}

}  // namespace lockstep::audit
