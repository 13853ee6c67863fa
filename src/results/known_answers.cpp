#include "results/known_answers.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <string_view>
#include <tuple>

#include "io/json_file.h"

namespace lockstep::results {
namespace {

/// In the order that known_answers/make.py writes.
struct KnownAnswer {
  std::string_view name;
  int numerics_version;
  int64_t seed, steps, batch, t_len;
  std::string_view definition;
  std::string_view init_sha256, data_sha256, weights_sha256;
  double final_weight_norm, probe_mean, probe_absmax, probe_sum;
  std::string_view losses;  // the bits of each float32, in eight hex digits
};

constexpr auto kAnswers = std::to_array<KnownAnswer>({
#include "results/known_answers/large.inc"
#include "results/known_answers/medium.inc"
#include "results/known_answers/small.inc"
});

bool applies(const KnownAnswer& answer, const RunRecord& run, const ModelRecord& model) {
  return model.name == answer.name && model.path == "fused" && run.shards == 1 &&
         run.numerics_version == answer.numerics_version &&
         std::tie(run.seed, run.steps, run.batch, run.t_len) ==
             std::tie(answer.seed, answer.steps, answer.batch, answer.t_len) &&
         (model.weights_from == "seed" || model.init_sha256 == answer.init_sha256) &&
         io::canonical_json(model.definition) == io::canonical_json(std::string(answer.definition));
}

const KnownAnswer* answer_for(const RunRecord& run, const ModelRecord& model) {
  for (const KnownAnswer& answer : kAnswers) {
    if (applies(answer, run, model)) return &answer;
  }
  return nullptr;
}

std::vector<double> losses_of(const KnownAnswer& answer) {
  constexpr size_t kDigits = 8;
  std::vector<double> losses;
  for (size_t i = 0; i < answer.losses.size(); i += kDigits) {
    uint32_t bits = 0;
    std::from_chars(answer.losses.data() + i, answer.losses.data() + i + kDigits, bits, 16);
    losses.push_back(std::bit_cast<float>(bits));
  }
  return losses;
}

/// To the 15 digits that some JSON tools keep.
bool same_figure(double got, double want) {
  return std::abs(got - want) <= 1e-14 * std::abs(want);
}

std::optional<BitDifference> difference_from(const KnownAnswer& answer, const ModelRecord& model) {
  if (model.init_sha256 != answer.init_sha256) {
    return BitDifference{0, "before step 0: the starting weights are not the seed's"};
  }
  if (auto difference = first_loss_difference(model.losses, losses_of(answer))) return difference;
  if (!model.error.empty()) return std::nullopt;
  const auto count = static_cast<int64_t>(model.losses.size());
  if (count != answer.steps) {
    const int64_t step = std::min(count, answer.steps);
    return BitDifference{
        step, fmt::format("at step {}: there are {} losses, not {}", step, count, answer.steps)};
  }
  const auto at_the_end = [&](const char* what) {
    return BitDifference{count - 1, fmt::format("after step {}, the last: {}", count - 1, what)};
  };
  if (model.data_sha256 != answer.data_sha256) return at_the_end("the batches' hash is wrong");
  if (model.weights_sha256 != answer.weights_sha256 ||
      !same_figure(model.final_weight_norm, answer.final_weight_norm)) {
    return at_the_end("the losses are right but the weights are not");
  }
  if (!same_figure(model.probe_mean, answer.probe_mean) ||
      !same_figure(model.probe_absmax, answer.probe_absmax) ||
      !same_figure(model.probe_sum, answer.probe_sum)) {
    return at_the_end("the weights are right but the probe is not");
  }
  return std::nullopt;
}

}  // namespace

std::optional<BitDifference> first_loss_difference(const std::vector<double>& got,
                                                   const std::vector<double>& want) {
  for (size_t step = 0; step < std::min(got.size(), want.size()); ++step) {
    if (got[step] == want[step]) continue;
    return BitDifference{
        static_cast<int64_t>(step),
        fmt::format("at step {}: the loss is {:.9g}, not {:.9g}", step, got[step], want[step])};
  }
  return std::nullopt;
}

bool has_known_answer(const RunRecord& run, const ModelRecord& model) {
  return answer_for(run, model) != nullptr;
}

std::vector<double> known_losses(const RunRecord& run, const ModelRecord& model) {
  const KnownAnswer* answer = answer_for(run, model);
  return answer == nullptr ? std::vector<double>() : losses_of(*answer);
}

std::optional<AnswerCheck> hold_to_known_answer(const RunRecord& run, const ModelRecord& model) {
  const KnownAnswer* answer = answer_for(run, model);
  if (answer == nullptr) return std::nullopt;
  const std::optional<BitDifference> difference = difference_from(*answer, model);
  if (!difference && !model.error.empty()) return std::nullopt;

  AnswerCheck check;
  check.record.kind = kKnownAnswers;
  check.record.passed = !difference;
  check.record.steps = answer->steps;
  check.record.batch = answer->batch;
  check.record.t_len = answer->t_len;
  if (difference) {
    check.record.first_differing_step = difference->step;
    check.difference = "differs from the known answer " + difference->text;
  }
  return check;
}

}  // namespace lockstep::results
