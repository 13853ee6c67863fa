#include "ranks/identity.h"

#include <fmt/format.h>

#include <fstream>
#include <random>

#include "io/numbered_folders.h"

namespace lockstep::ranks {
namespace {

namespace fs = std::filesystem;

// Where the launcher does not name its job, a seat stays open only for this long after the last
// rank joined.
constexpr auto kSeatsStayOpen = std::chrono::minutes(10);
constexpr int kMostAttempts = 100;  // each one that fails means that another rank got there first

struct Roll {
  fs::path folder;
  LaunchRecord record;
  int64_t world_size = 0;  // 0 before the first launch
};

fs::path launches_of(const fs::path& out) {
  return out / ".ranks" / "launches";
}

Roll newest_roll(const fs::path& out) {
  const std::vector<int64_t> numbers = io::numbers_in(launches_of(out));
  Roll roll;
  if (numbers.empty()) return roll;
  roll.record.number = numbers.back();
  roll.folder = launches_of(out) / std::to_string(numbers.back());
  std::ifstream about(roll.folder / "about");
  about >> roll.record.series >> roll.world_size;
  std::getline(about.ignore(), roll.record.job, '\0');
  return roll;
}

/// Making a directory is atomic on network file systems too.
bool take_seat(const fs::path& folder, const Launch& launch) {
  std::error_code taken;
  return fs::create_directory(folder / std::to_string(launch.rank.rank), taken);
}

bool is_roll_of(const Roll& roll, const Launch& launch) {
  return roll.world_size == launch.rank.world_size && roll.record.job == launch.job;
}

/// `draft` has this rank's seat in it, and its time is that of the file system's own clock.
std::optional<LaunchRecord> try_to_join(const fs::path& out, const Launch& launch, bool resume,
                                        const fs::path& draft) {
  const Roll last = newest_roll(out);
  if (resume && last.world_size == launch.rank.world_size) {
    take_seat(last.folder, launch);
    return last.record;
  }
  if (is_roll_of(last, launch) &&
      (!launch.job.empty() ||
       fs::last_write_time(draft) - fs::last_write_time(last.folder) < kSeatsStayOpen) &&
      take_seat(last.folder, launch)) {
    return last.record;
  }
  const LaunchRecord next{last.world_size > 0 ? last.record.series : random_id(),
                          last.record.number + 1, launch.job};
  std::ofstream(draft / "about") << next.series << ' ' << launch.rank.world_size << '\n'
                                 << next.job;
  std::error_code error;
  fs::rename(draft, launches_of(out) / std::to_string(next.number), error);
  if (error) return std::nullopt;
  fs::remove_all(launches_of(out) / std::to_string(next.number - 2), error);
  return next;
}

}  // namespace

std::string random_id() {
  std::random_device source;
  const auto bits = [&](int count) { return source() >> (32 - count); };
  return fmt::format("{:08x}-{:04x}-4{:03x}-{:04x}-{:08x}{:04x}", bits(32), bits(16), bits(12),
                     0x8000 | bits(14), bits(32), bits(16));
}

std::optional<LaunchRecord> join_launch(const fs::path& out, const Launch& launch, bool resume) {
  const fs::path draft = launches_of(out) / ("." + random_id());
  std::optional<LaunchRecord> joined;
  try {
    fs::create_directories(draft);
    take_seat(draft, launch);
    for (int attempt = 0; attempt < kMostAttempts && !joined; ++attempt) {
      joined = try_to_join(out, launch, resume, draft);
    }
    fs::remove_all(draft);
  } catch (const fs::filesystem_error&) {
    return joined;  // writing the results will say what is wrong with the directory
  }
  return joined;
}

LaunchRecord confirm_launch(const fs::path& out, const Launch& launch) {
  const Roll last = newest_roll(out);
  const bool moves = last.record.number > launch.record->number && is_roll_of(last, launch) &&
                     take_seat(last.folder, launch);
  return moves ? last.record : *launch.record;
}

}  // namespace lockstep::ranks
