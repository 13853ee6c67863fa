#include "engine/tokens.h"

#include <bit>
#include <unordered_map>
#include <vector>

namespace lockstep::engine {
namespace {

/// A table can learn the first kind, and only attention the second. The third is about Zipf's law.
int next_token(const std::vector<int>& line, int vocabulary, RandomStream& stream) {
  constexpr size_t kCopiedFrom = 3;
  const double kind = stream.uniform();
  if (kind < 0.5 && !line.empty()) return (5 * line.back() + 17) % vocabulary;
  if (kind < 0.75 && line.size() >= kCopiedFrom) return line[line.size() - kCopiedFrom];
  const auto most_bits = static_cast<int>(std::bit_width(vocabulary - 1U));
  const int bits = 1 + static_cast<int>(stream.uniform() * most_bits);
  return static_cast<int>(stream.uniform() * (1 << bits)) % vocabulary;
}

}  // namespace

void fill_tokens(const Grid& grid, RandomStream& stream, std::span<float> batch) {
  const int rows = grid.rows();
  const std::span<float> links = batch.last(rows);
  std::unordered_map<int, int> last_row_of;
  for (int row = 0; row < rows;) {
    std::vector<int> line;
    line.push_back(next_token(line, grid.vocabulary, stream));
    for (int t = 0; t < grid.t_len; ++t, ++row) {
      line.push_back(next_token(line, grid.vocabulary, stream));
      batch[row] = static_cast<float>(line[t]);
      batch[rows + row] = static_cast<float>(line[t + 1]);
      const auto [last, is_first] = last_row_of.try_emplace(line[t], row);
      if (!is_first) links[last->second] = static_cast<float>(links[last->second] < 0 ? -row : row);
      last->second = row;
      links[row] = static_cast<float>(is_first ? rows : -rows);
    }
  }
}

}  // namespace lockstep::engine
