#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace lockstep {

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
  std::ranges::stable_sort(groups, std::greater<>(), &Group::size);
  return groups;
}

inline Group those_of(Group members, const std::function<bool(size_t)>& keep) {
  std::erase_if(members, std::not_fn(keep));
  return members;
}

inline Group all_indices(size_t count) {
  Group indices(count);
  for (size_t index = 0; index < count; ++index) indices[index] = index;
  return indices;
}

inline Group indices_where(size_t count, const std::function<bool(size_t)>& keep) {
  return those_of(all_indices(count), keep);
}

/// The member in the middle by `merit`, and of two the better, so that one of two can stand out.
inline size_t typical_of(Group members, const std::function<double(size_t)>& merit) {
  std::ranges::stable_sort(members, {}, merit);
  return members.at(members.size() / 2);
}

}  // namespace lockstep
