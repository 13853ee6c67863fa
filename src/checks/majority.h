#pragma once

// The oracle of peers: multiprocessors, cores, ranks or runs that should all give one answer.

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

namespace lockstep::checks {

template <typename Answer>
struct Vote {
  int64_t voter = 0;
  Answer answer = {};
  int64_t weight = 1;
};

/// The answer that has more than half of the weight, if one has.
template <typename Answer>
std::optional<Answer> majority_of(const std::vector<Vote<Answer>>& votes) {
  int64_t total = 0;
  for (const Vote<Answer>& vote : votes) total += vote.weight;
  std::map<Answer, int64_t> weights;
  for (const Vote<Answer>& vote : votes) {
    if (2 * (weights[vote.answer] += vote.weight) > total) return vote.answer;
  }
  return std::nullopt;
}

/// The voters who went against a majority, in order. Without one, all of them.
template <typename Answer>
std::vector<int64_t> outvoted(const std::vector<Vote<Answer>>& votes) {
  const std::optional<Answer> majority = majority_of(votes);
  std::set<int64_t> voters;
  for (const Vote<Answer>& vote : votes) {
    if (vote.answer != majority) voters.insert(vote.voter);
  }
  return {voters.begin(), voters.end()};
}

}  // namespace lockstep::checks
