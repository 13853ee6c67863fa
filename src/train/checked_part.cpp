#include "train/checked_part.h"

#include <fmt/format.h>

#include <algorithm>

namespace lockstep::training {
namespace {

// The float64 check keeps about a hundred bytes on the host for each parameter.
constexpr int64_t kMostCheckedParameters = 1 << 25;
constexpr int kMostCheckedWords = 8192;

/// `of_whole(i)` gives the whole model's parameter i. The part has all of it, or its first rows.
template <class Number, class Source>
std::vector<std::vector<Number>> cut_to(const Model& part, const Model& whole,
                                        const Source& of_whole) {
  std::vector<std::vector<Number>> cut;
  for (const ParameterInfo& info : part.parameters) {
    const auto same = std::ranges::find(whole.parameters, info.name, &ParameterInfo::name);
    const std::vector<Number>& all = of_whole(same - whole.parameters.begin());
    cut.emplace_back(all.begin(), all.begin() + info.size);
  }
  return cut;
}

}  // namespace

std::optional<CheckedPart> checked_part(const ModelDefinition& row, const Model& whole,
                                        const Values& starting) {
  if (!row.llama || parameter_count(row) <= kMostCheckedParameters) return std::nullopt;
  const int words = std::min(whole.vocabulary, kMostCheckedWords);
  ModelDefinition less = row;
  less.llama = {row.llama->kv_heads, row.llama->hidden, words};
  less.depth = 2;
  while (less.depth <= row.depth && parameter_count(less) <= kMostCheckedParameters) ++less.depth;
  --less.depth;
  if (less.depth == row.depth && words == whole.vocabulary) return std::nullopt;

  Model part = build_model(less, std::nullopt);
  const auto cut = [&](const Values& values) {
    return cut_to<float>(
        part, whole, [&](size_t i) -> const auto& { return values[i]; });
  };
  part.values = cut(whole.values);
  Values first = cut(starting);
  return CheckedPart{
      less,
      fmt::format("{} of {} layers and {} of {} words", less.depth, row.depth, words,
                  whole.vocabulary),
      static_cast<double>(parameter_count(less)) / static_cast<double>(parameter_count(row)),
      std::move(part), std::move(first)};
}

engine::Reals read_part(engine::Engine& engine, engine::Quantity quantity, const Model& whole,
                        const Model& part) {
  return cut_to<double>(part, whole, [&](size_t i) { return engine.read_one(quantity, i); });
}

}  // namespace lockstep::training
