#include "ranks/rank_board.h"

#include <fstream>

namespace lockstep::ranks {
namespace {

const char* file_of(Alarm alarm) {
  return alarm == Alarm::kRankEnded ? "rank-ended" : "rank-absent";
}

}  // namespace

void raise_alarm(const std::filesystem::path& out, Alarm alarm) {
  std::ofstream(out / ".ranks" / file_of(alarm)) << '\n';
}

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

std::optional<Alarm> RankBoard::alarm() const {
  // Ranks that give up on an absent one then end, so the absence is the cause.
  for (const Alarm alarm : {Alarm::kRankAbsent, Alarm::kRankEnded}) {
    std::error_code error;
    const auto raised = std::filesystem::last_write_time(folder_ / file_of(alarm), error);
    if (!error && raised >= first_post_) return alarm;
  }
  return std::nullopt;
}

bool RankBoard::others_may_be_running() {
  for (auto other = awaited_.begin(); other != awaited_.end();) {
    other = has_ended(other->first, other->second) ? awaited_.erase(other) : std::next(other);
  }
  return !awaited_.empty();
}

}  // namespace lockstep::ranks
