#include "audit/judge.h"

#include <ATen/ops/cat.h>

#include <algorithm>

#include "audit/trial.h"
#include "audit/twin.h"
#include "lockstep/error.h"

namespace lockstep::audit {
namespace {

constexpr int64_t kMostUnsampled = 1 << 17;  // elements of a call's largest tensor
constexpr int64_t kSampleElements = 1 << 14;
constexpr int64_t kMostWhole = 1 << 28;  // 2 GiB in float64

/// Bytes are left out: a backend's scratch space is made of them.
int64_t most_elements(const Call& call, const std::vector<Output>& outputs) {
  int64_t most = 0;
  for (const at::Tensor& x : tensors_of(call, outputs)) {
    if (x.scalar_type() != at::kByte || stand_in_for(call) == nullptr)
      most = std::max(most, x.numel());
  }
  return most;
}

/// About `count` rows of a dimension, in runs that spread from the first row to the last.
at::Tensor some_rows(const at::Tensor& tensor, int64_t dimension, int64_t count) {
  const int64_t runs = std::clamp<int64_t>(count, 2, 8);
  const int64_t length = std::max<int64_t>(count / runs, 1);
  Tensors parts;
  for (int64_t run = 0; run < runs; ++run) {
    const int64_t start = (tensor.size(dimension) - length) * run / (runs - 1);
    parts.push_back(tensor.narrow(dimension, start, length));
  }
  return at::cat(parts, dimension);
}

/// How many rows to keep of each leading dimension, for `share` of the whole. A later one is cut
/// only if those before it are too short, as a batch of 4 is. A matrix keeps all of its columns.
std::vector<int64_t> rows_to_keep(at::IntArrayRef sizes, double share) {
  std::vector<int64_t> rows;
  for (const int64_t size : sizes.slice(0, sizes.size() - (sizes.size() > 1 ? 1 : 0))) {
    if (share > 0.25 || size == 0) break;
    rows.push_back(std::min(size, std::max<int64_t>(2, static_cast<int64_t>(size * share))));
    share *= 1.0 * size / rows.back();
  }
  return rows;
}

/// No table says which operators work row by row. If a sample of the inputs' rows gives the same
/// rows of the outputs, this one does. If not, nothing follows, and more of it must be judged.
std::optional<Judgement> judge_sample(const Call& call, const std::vector<Output>& outputs,
                                      const std::vector<int64_t>& rows) {
  const at::Tensor& first = outputs.at(0).tensor;
  const bool recurrent = call.name_has({"_rnn", "lstm_mps"});
  const TensorMap pick = [&](const at::Tensor& x) {
    at::Tensor part = x;
    for (int64_t d = 0; d < std::ssize(rows); ++d) {
      if (rows[d] == first.size(d) || x.dim() < std::min(first.dim(), d + 2)) continue;
      // A recurrent network's states are (layers, lines, width).
      const bool state = recurrent && d == 0 && x.dim() == 3 && x.size(0) != first.size(0);
      const int64_t own = state ? 1 : d;
      if (x.size(own) == first.size(d)) part = some_rows(part, own, rows[d]);
    }
    return part;
  };
  // A product's second factor may have as many rows by chance.
  const c10::IValue factor =
      call.name_has({"::mm", "addmm"}) ? call.argument({"mat2"}) : c10::IValue();
  const Call part = map_tensors(call, [&](const at::Tensor& x) {
    return factor.isTensor() && x.is_same(factor.toTensor()) ? x : pick(x);
  });
  try {
    Judgement judgement = try_against_twin(call, outputs, part, pick, 2);
    judgement.sampled = true;
    if (judgement.worst && judgement.distance.share <= 0.5) return judgement;
  } catch (const std::exception&) {  // the sample's sizes do not fit each other
  }
  return std::nullopt;
}

/// The smallest sample that passes.
std::optional<Judgement> judge_samples(const Call& call, const std::vector<Output>& outputs) {
  const at::Tensor& first = outputs.at(0).tensor;
  if (!first.defined()) return std::nullopt;
  std::vector<int64_t> rows =
      rows_to_keep(first.sizes(), 1.0 * kSampleElements / most_elements(call, outputs));
  for (; !rows.empty(); rows.pop_back()) {
    if (rows.back() == first.size(std::ssize(rows) - 1)) continue;  // it cuts nothing more
    if (auto judgement = judge_sample(call, outputs, rows)) return judgement;
  }
  return std::nullopt;
}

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
    all.distance.share = std::max(all.distance.share, one.distance.share);
  }
  return all;
}

}  // namespace

std::string reason_to_pass_over(const Call& call) {
  if (!call.op.operator_name().name.starts_with("aten::")) return "it is not LibTorch's own";
  if (call.op.hasTag(at::Tag::nondeterministic_seeded) || stand_in_for(call) != nullptr) {
    const c10::IValue dropout = call.argument({"dropout_p", "dropout"});
    const bool random =
        dropout.isDouble() ? dropout.toDouble() != 0 : stand_in_for(call) == nullptr;
    if (random) return "it draws random numbers";
  }
  if (call.name_has({"_ctc_loss", "_embedding_bag", "linalg_eig", "_svd", "linalg_qr", "linalg_lu",
                     "nextafter"})) {
    return "its results differ between backends or types by design";
  }
  return {};
}

bool is_sampled(const Call& call, const std::vector<Output>& outputs) {
  return most_elements(call, outputs) > kMostUnsampled;
}

Judgement judge(const Call& call, const std::vector<Output>& outputs, int most_nudges, bool whole) {
  try {
    for (const auto& [name, tensor] : outputs) {
      if (tensor.defined() && tensor.is_floating_point() && roundoff(tensor.scalar_type()) == 0) {
        throw Error("its output's type has no budget");
      }
    }
    // Scratch space counts here, since the twin needs as much.
    const bool fits = std::ranges::all_of(
        tensors_of(call, outputs), [](const at::Tensor& x) { return x.numel() <= kMostWhole; });
    if (is_sampled(call, outputs)) {
      if (separate_items(call) > 1) return judge_each_item(call, outputs, most_nudges, whole);
      if (!whole || !fits) {
        if (auto judgement = judge_samples(call, outputs)) return *judgement;
      }
    }
    if (!fits) throw Error("it is too large to repeat whole");
    return try_against_twin(call, outputs, call, std::identity(), most_nudges);
  } catch (const std::exception& error) {
    Judgement judgement;
    const std::string why = error.what();
    judgement.not_judged = dynamic_cast<const Error*>(&error) != nullptr
                               ? why
                               : "the CPU could not repeat it in float64: " +
                                     why.substr(0, std::min(why.find('\n'), why.find(". ")));
    return judgement;
  }
}

}  // namespace lockstep::audit
