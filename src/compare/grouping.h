#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace lockstep::compare {

/// Indices into some list.
using Group = std::vector<size_t>;

/// The members with equal keys, the largest group first and ties in the order first met.
inline std::vector<Group> group_by(const Group& members,
                                   const std::function<std::string(size_t)>& key_of) {
  std::map<std::string, size_t> positions;
  std::vector<Group> groups;
  for (const size_t member : members) {
    const size_t position = positions.try_emplace(key_of(member), groups.size()).first->second;
    groups.resize(positions.size());
    groups[position].push_back(member);
  }
  std::stable_sort(groups.begin(), groups.end(),
                   [](const Group& a, const Group& b) { return a.size() > b.size(); });
  return groups;
}

/// 0, 1, ..., count - 1, less those for which `keep` is false.
inline Group indices_where(size_t count, const std::function<bool(size_t)>& keep) {
  Group indices;
  for (size_t index = 0; index < count; ++index) {
    if (keep(index)) {
      indices.push_back(index);
    }
  }
  return indices;
}

inline Group all_indices(size_t count) {
  return indices_where(count, [](size_t) { return true; });
}

}  // namespace lockstep::compare
