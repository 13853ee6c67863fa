#include "ranks/rank_board.h"

#include <fstream>

namespace lockstep::ranks {

RankBoard::RankBoard(const std::filesystem::path& out, const RankRecord& rank,
                     std::chrono::milliseconds patience)
    : folder_(out / ".ranks"), rank_(rank), patience_(patience) {
  std::error_code error;
  std::filesystem::create_directories(folder_, error);
  post(/*ended=*/false);
  first_post_ = std::filesystem::last_write_time(folder_ / std::to_string(rank.rank), error);
  if (error) return;  // no rank can post in this directory, so there is none to wait for
  for (int64_t other = 0; other < rank.world_size; ++other) {
    if (other != rank.rank) awaited_[other] = {"nothing", Clock::now()};
  }
}

void RankBoard::post(bool ended) {
  std::ofstream(folder_ / std::to_string(rank_.rank))
      << (ended ? "ended " : "running ") << ++posts_ << '\n';
}

bool RankBoard::has_ended(int64_t rank, LastHeard& heard) const {
  const std::filesystem::path file = folder_ / std::to_string(rank);
  std::ifstream stream(file);
  std::string text;
  std::getline(stream, text);
  if (text.starts_with("ended")) {
    // An older post may be that of an earlier launch, and this one's rank still starting.
    std::error_code error;
    if (std::filesystem::last_write_time(file, error) >= first_post_ && !error) return true;
  } else if (stream.is_open() && text != heard.text) {
    heard = {text, Clock::now()};
  }
  return Clock::now() - heard.when > patience_;
}

bool RankBoard::others_may_be_running() {
  for (auto other = awaited_.begin(); other != awaited_.end();) {
    other = has_ended(other->first, other->second) ? awaited_.erase(other) : std::next(other);
  }
  return !awaited_.empty();
}

}  // namespace lockstep::ranks
