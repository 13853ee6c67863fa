#include "audit/judge.h"

#include <ATen/MemoryOverlap.h>

#include <algorithm>

#include "audit/sample.h"
#include "audit/slabs.h"
#include "audit/trial.h"
#include "core/text.h"
#include "lockstep/error.h"

namespace lockstep::audit {
namespace {

/// Its sums keep fewer bits than float32, by the card, and its casts may saturate.
constexpr const char* kFp8OnAGpu = "fp8 has a budget only on a CPU";

bool is_fp8_on_a_gpu(const at::Tensor& x) {
  return x.is_floating_point() && x.itemsize() == 1 && !x.is_cpu();
}

/// The length of an operator's lists, if it treats each of their items apart; otherwise 0.
size_t separate_items(const Call& call) {
  return call.rule.cut == Cut::kItems ? call.arguments[0].toListRef().size() : 0;
}

/// Whether the items of a list overlap. The CPU takes them in turn, and so does the twin with a
/// tensor that is listed twice.
bool races_with_itself(const Call& call) {
  const Tensors written = written_by(call);
  for (size_t i = 0; i < written.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      const at::Tensor &a = written[i], &b = written[j];
      if (!a.is_alias_of(b) || (a.is_same(b) && a.is_cpu() && !is_sampled(a.numel()))) continue;
      const at::MemOverlapStatus overlap = at::get_overlap_status(a, b);
      if (overlap == at::MemOverlapStatus::Full || overlap == at::MemOverlapStatus::Partial)
        return true;
    }
  }
  return false;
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
    std::string& name = one.worst ? one.worst->name : one.misshapen;
    if (const size_t at = name.find("[0]"); at != name.npos) name.replace(at, 3, index);
    all.take_in(std::move(one));
    if (all.is_wrong()) break;
  }
  return all;
}

}  // namespace

void Judgement::take_in(Judgement part) {
  if (made != nullptr) part.made = made;
  if (part.is_wrong()) {
    *this = std::move(part);
    return;
  }
  if (!part.not_judged.empty()) not_judged = part.not_judged;
  sampled |= part.sampled;
  made = part.made;
  distance.share = std::max(distance.share, part.distance.share);
}

std::string reason_to_pass_over(const Call& call) {
  if (call.rule.not_judged != nullptr) return call.rule.not_judged;
  if (const auto dropout = call.optional<double>({"dropout_p", "dropout"}); dropout) {
    if (*dropout != 0) return "its arithmetic is mixed with random draws";
  } else if (call.op.hasTag(at::Tag::nondeterministic_seeded)) {
    return kOnlyDraws;
  }
  const Tensors inputs = tensors_in(call.arguments);
  if (call.rule.arithmetic != Arithmetic::kCopy && std::ranges::any_of(inputs, is_fp8_on_a_gpu))
    return kFp8OnAGpu;
  if (races_with_itself(call)) return "it writes the same memory twice";
  return {};
}

Judgement judge(const Call& call, const std::vector<Output>& outputs, int most_nudges, bool whole) {
  try {
    for (const auto& [name, tensor] : outputs) {
      if (tensor.defined() && tensor.is_floating_point() && roundoff(tensor.scalar_type()) == 0) {
        throw Error("its output's type has no budget");
      }
      if (tensor.defined() && is_fp8_on_a_gpu(tensor)) throw Error(kFp8OnAGpu);
    }
    if (is_sampled(call, outputs)) {
      if (separate_items(call) > 1) return judge_each_item(call, outputs, most_nudges, whole);
      if (auto judgement = whole ? std::nullopt : judge_sample(call, outputs)) return *judgement;
      if (auto judgement = judge_in_slabs(call, outputs, most_nudges)) return *judgement;
    }
    if (most_elements(call, outputs) > kMostWhole) {
      if (auto judgement = whole ? judge_sample(call, outputs) : std::nullopt) return *judgement;
      throw Error("it is too large to repeat whole");
    }
    return try_against_twin(call, outputs, {call}, most_nudges);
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
