#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace lockstep::io {

/// The numbers that name entries of `folder`, ascending; none if it cannot be read.
inline std::vector<int64_t> numbers_in(const std::filesystem::path& folder) {
  std::vector<int64_t> numbers;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(folder, unreadable)) {
    const std::string name = entry.path().filename().string();
    int number = 0;
    std::from_chars(name.data(), name.data() + name.size(), number);
    if (number > 0 && std::to_string(number) == name) numbers.push_back(number);
  }
  std::ranges::sort(numbers);
  return numbers;
}

}  // namespace lockstep::io
