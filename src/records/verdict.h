#pragma once

// The one vocabulary in which a check, a run and a comparison say how things stand.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

namespace lockstep {

/// From best to worst, so the verdict on a whole is the largest of its parts'.
enum class Verdict : uint8_t {
  kIdentical,
  kAgree,
  kUnchecked,  // nothing failed, and nothing says that it is right
  kNotComparable,
  kUnreadable,
  kSlow,
  kMissing,
  kDiverged,
  kUnfinished,
  kWrongDevice,
  kHung,
  kHardware,
  kWrongResult,
};

/// As the reports spell it.
struct VerdictWords {
  const char* name;
  const char* cause;
  int exit_code;
};

inline const VerdictWords& words_of(Verdict verdict) {
  static constexpr auto kWords = std::to_array<VerdictWords>({
      {"identical", "", 0},
      {"agree", "", 0},
      {"unchecked", "", 0},
      {"not_comparable", "", 3},
      {"unreadable", "missing", 2},
      {"slower", "slow", 1},
      {"differ", "missing", 1},
      {"differ", "diverged", 1},
      {"differ", "unfinished", 1},
      {"differ", "wrong_device", 1},
      {"differ", "hung", 1},
      {"differ", "hardware", 1},
      {"differ", "wrong_result", 1},
  });
  return kWords.at(static_cast<size_t>(verdict));
}

inline bool is_pass(Verdict verdict) {
  return verdict <= Verdict::kAgree;
}
inline bool is_failure(Verdict verdict) {
  return verdict > Verdict::kUnchecked;
}

/// What is at fault. Only `kMachine` makes a bad machine.
enum class Culprit : uint8_t { kAnotherRank, kUnknown, kSoftware, kModel, kRequest, kMachine };

inline constexpr std::array kCulpritNames = {"another_rank", "unknown", "software",
                                             "model",        "request", "machine"};

inline const char* name_of(Culprit culprit) {
  return kCulpritNames.at(static_cast<size_t>(culprit));
}

struct Failure {
  Verdict verdict = Verdict::kWrongResult;
  Culprit culprit = Culprit::kMachine;
  std::string message = {};
  std::optional<int64_t> step = {};  // the first whose bits are wrong, from 0

  std::pair<Verdict, Culprit> gravity() const { return {verdict, culprit}; }
};

inline Failure wrong_result(std::string message, Culprit culprit = Culprit::kMachine) {
  return {Verdict::kWrongResult, culprit, std::move(message)};
}

}  // namespace lockstep
