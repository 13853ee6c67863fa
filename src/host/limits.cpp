#include "host/limits.h"

#include <algorithm>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

namespace lockstep::host {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> lines_of(const fs::path& path) {
  std::vector<std::string> lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

/// The number that a file starts with, or the one after the word `key`. "max" is none.
std::optional<int64_t> number_in(const fs::path& path, const std::string& key = "") {
  std::ifstream file(path);
  for (std::string word; word != key && file >> word;) continue;
  int64_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

bool lists(const std::string& list, const std::string& item) {
  return ("," + list + ",").find("," + item + ",") != std::string::npos;
}

/// The folders of our groups for a controller, and of those above them. See cgroups(7).
std::vector<fs::path> group_folders(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  // "id:controllers:group", without controllers in version 2.
  for (const std::string& membership : lines_of(root / "proc/self/cgroup")) {
    const size_t first = membership.find(':') + 1;
    const size_t second = membership.find(':', first);
    if (second == std::string::npos) continue;
    const bool version_2 = first == second;
    if (!version_2 && !lists(membership.substr(first, second - first), controller)) continue;
    // "id parent device top where ... - type source options". A container's mount shows only the
    // groups under its `top`.
    for (const std::string& mount : lines_of(root / "proc/self/mountinfo")) {
      if (mount.find(version_2 ? " - cgroup2 " : " - cgroup ") == std::string::npos) continue;
      if (!version_2 && !lists(mount.substr(mount.rfind(' ') + 1), controller)) continue;
      std::string skipped, top, where;
      std::istringstream(mount) >> skipped >> skipped >> skipped >> top >> where;
      const fs::path below = fs::path(membership.substr(second + 1)).lexically_relative(top);
      if (below.empty() || *below.begin() == "..") continue;
      folders.push_back(root / fs::path(where).relative_path());
      for (const fs::path& name : below) folders.push_back(folders.back() / name);
    }
  }
  return folders;
}

template <typename Number>
void lower(std::optional<Number>& least, Number number) {
  least = std::min(least.value_or(number), number);
}

}  // namespace

std::optional<int> core_quota(const fs::path& root) {
  std::optional<int> cores;
  for (const fs::path& group : group_folders(root, "cpu")) {
    int64_t quota = 0;
    int64_t period = 0;
    if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
      quota = number_in(group / "cpu.cfs_quota_us").value_or(0);
      period = number_in(group / "cpu.cfs_period_us").value_or(0);
    }
    if (quota > 0 && period > 0) lower(cores, static_cast<int>((quota + period - 1) / period));
  }
  return cores;
}

std::optional<int64_t> available_bytes(const fs::path& root) {
  std::optional<int64_t> bytes = number_in(root / "proc/meminfo", "MemAvailable:");
  if (bytes) *bytes *= 1024;
  for (const fs::path& group : group_folders(root, "memory")) {
    const auto consider = [&](const char* limit_file, const char* use_file,
                              const std::string& prefix) {
      const std::optional<int64_t> limit = number_in(group / limit_file);
      if (!limit) return;
      int64_t used = number_in(group / use_file).value_or(0);
      for (const char* cache : {"active_file", "inactive_file"}) {  // given up on demand
        used -= number_in(group / "memory.stat", prefix + cache).value_or(0);
      }
      lower(bytes, *limit - std::min(std::max<int64_t>(used, 0), *limit));
    };
    consider("memory.max", "memory.current", "");
    consider("memory.limit_in_bytes", "memory.usage_in_bytes", "total_");
  }
  return bytes;
}

}  // namespace lockstep::host
