#pragma once

// Launchers kill every rank once one exits with an error. So a rank that has failed must know when
// the others are done, and all they share is the result directory.

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "lockstep/launch.h"

namespace lockstep::ranks {

/// Why ranks that train together cannot go on.
enum class Alarm : uint8_t { kRankEnded, kRankAbsent };

/// Tells every rank's `RankBoard`.
void raise_alarm(const std::filesystem::path& out, Alarm alarm);

/// Each rank keeps rewriting `<out>/.ranks/<number>`. Failed I/O is no error here: a rank that
/// cannot be heard is waited for only so long.
class RankBoard {
 public:
  /// `patience`: how long a rank may take to appear, and how long a running one may be silent.
  RankBoard(const std::filesystem::path& out, const RankRecord& rank,
            std::chrono::milliseconds patience);

  /// Call about once a second. A rank that has stalled says that it has ended.
  void post(bool ended);

  bool others_may_be_running();
  /// One that was raised since this board was made.
  std::optional<Alarm> alarm() const;

 private:
  using Clock = std::chrono::steady_clock;
  struct LastHeard {
    std::string text;
    Clock::time_point when;
  };

  bool has_ended(int64_t rank, LastHeard& heard) const;

  std::filesystem::path folder_;
  RankRecord rank_;
  std::chrono::milliseconds patience_;
  int64_t posts_ = 0;
  std::filesystem::file_time_type first_post_;  // by the file system's clock, which all hosts share
  std::map<int64_t, LastHeard> awaited_;
};

}  // namespace lockstep::ranks
