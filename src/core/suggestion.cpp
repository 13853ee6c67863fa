#include "core/suggestion.h"

#include <algorithm>
#include <cctype>
#include <limits>
#include <utility>

#include "core/text.h"

namespace lockstep {
namespace {

constexpr size_t kMostSuggestions = 3;
constexpr size_t kMostChoicesListed = 20;
constexpr size_t kLongestComparedName = 200;

std::string simplified(std::string_view name) {
  std::string simple;
  for (const unsigned char letter : name.substr(0, kLongestComparedName)) {
    if (letter != '-' && letter != '_') simple += static_cast<char>(std::tolower(letter));
  }
  return simple;
}

/// Insertions, deletions, replacements and swaps of neighbours.
size_t edit_distance(const std::string& a, const std::string& b) {
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1,
                             cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

}  // namespace

std::vector<std::string> close_names(std::string_view typed,
                                     const std::vector<std::string>& names) {
  const std::string wanted = simplified(typed);
  const size_t allowed = std::max<size_t>(1, wanted.size() / 3);
  std::vector<std::string> best;
  size_t best_distance = std::numeric_limits<size_t>::max();
  for (const std::string& name : names) {
    const std::string candidate = simplified(name);
    size_t distance = edit_distance(wanted, candidate);
    // A part of a name, such as "lstm", counts as one slip.
    if (wanted.size() >= 2 && candidate.find(wanted) != std::string::npos) {
      distance = std::min<size_t>(distance, 1);
    }
    if (distance > allowed) continue;
    if (distance < best_distance) best.clear();
    best_distance = std::min(best_distance, distance);
    if (distance == best_distance && best.size() < kMostSuggestions) best.push_back(name);
  }
  return best;
}

std::string suggest(std::string_view typed, const std::vector<std::string>& names) {
  const std::vector<std::string> close = close_names(typed, names);
  return close.empty() ? "choose from " + join(names, ", ", kMostChoicesListed)
                       : "did you mean " + join(close, " or ") + "?";
}

}  // namespace lockstep
