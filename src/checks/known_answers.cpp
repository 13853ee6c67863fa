#include "checks/known_answers.h"

#include <array>
#include <bit>
#include <charconv>
#include <string_view>
#include <tuple>

#include "checks/outcome.h"
#include "io/json_file.h"

namespace lockstep::checks {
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
#include "checks/known_answers/bf16_large.inc"
#include "checks/known_answers/bf16_medium.inc"
#include "checks/known_answers/bf16_small.inc"
#include "checks/known_answers/large.inc"
#include "checks/known_answers/llama_large.inc"
#include "checks/known_answers/llama_medium.inc"
#include "checks/known_answers/llama_small.inc"
#include "checks/known_answers/medium.inc"
#include "checks/known_answers/small.inc"
});

bool applies(const KnownAnswer& answer, const Subject& subject) {
  const auto& [run, item, training] = subject;
  return item.name == answer.name && training.path == "fused" && run.shards == 1 &&
         run.numerics_version == answer.numerics_version &&
         std::tie(run.seed, run.steps, run.batch, run.t_len) ==
             std::tie(answer.seed, answer.steps, answer.batch, answer.t_len) &&
         (training.weights_from == "seed" || training.init_sha256 == answer.init_sha256) &&
         io::canonical_json(training.definition) ==
             io::canonical_json(std::string(answer.definition));
}

Training training_of(const KnownAnswer& answer) {
  constexpr size_t kDigits = 8;
  Training training;
  for (size_t i = 0; i < answer.losses.size(); i += kDigits) {
    uint32_t bits = 0;
    std::from_chars(answer.losses.data() + i, answer.losses.data() + i + kDigits, bits, 16);
    training.losses.push_back(std::bit_cast<float>(bits));
  }
  training.init_sha256 = answer.init_sha256;
  training.data_sha256 = answer.data_sha256;
  training.weights_sha256 = answer.weights_sha256;
  training.final_weight_norm = answer.final_weight_norm;
  training.probe_mean = answer.probe_mean;
  training.probe_absmax = answer.probe_absmax;
  training.probe_sum = answer.probe_sum;
  return training;
}

}  // namespace

std::optional<Training> known_answer(const Subject& subject) {
  for (const KnownAnswer& answer : kAnswers) {
    if (applies(answer, subject)) return training_of(answer);
  }
  return std::nullopt;
}

std::optional<Check> hold_to_known_answer(const Subject& subject) {
  const auto& [run, item, training] = subject;
  const std::optional<Training> answer = known_answer(subject);
  if (!answer) return std::nullopt;
  const std::optional<BitDifference> difference =
      item.failure ? first_loss_difference(training.losses, answer->losses)
                   : first_difference(training, *answer);
  if (item.failure && !difference) return std::nullopt;
  WitnessRecord witness;
  witness.kind = kKnownAnswers;
  witness.steps = run.steps;
  witness.batch = run.batch;
  witness.t_len = run.t_len;
  return check_of(witness, run, difference);
}

}  // namespace lockstep::checks
