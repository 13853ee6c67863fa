#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace lockstep::compare {

/// From best to worst, so the verdict on a whole is the largest of its parts'.
enum class Verdict : uint8_t {
  kIdentical,
  kAgree,
  kUnchecked,  // one run alone, in which nothing failed and not everything was checked
  kNotComparable,
  kUnreadable,
  kSlower,  // by more than `--max-slowdown`
  kDiffer,  // or failed
};

/// What a verdict on a model rests on.
enum class Evidence : uint8_t { kNone, kBits, kFloat64Check, kLosses, kProbe };

/// Why something fails, from the least grave. It only tells kinds of `kDiffer` apart: read it
/// through `cause_of`.
enum class Cause : uint8_t {
  kNone,
  kSlow,
  kMissing,
  kUnfinished,
  kWrongDevice,
  kHung,
  kWrongResult
};

struct Finding {
  Verdict verdict = Verdict::kNotComparable;
  std::string reason;
  Cause cause = Cause::kWrongResult;
  std::optional<size_t> run = {};  // the run that it counts against, if any
  std::string host = {};           // without a run, the machine that it is about, if known
  std::string gpu_uuid = {};
  bool excused = false;  // another rank, which trained with this one, is at fault
};

/// The verdict on one model.
struct Judgement {
  Verdict verdict = Verdict::kNotComparable;
  Evidence evidence = Evidence::kNone;
  std::string reason;
  std::vector<std::string> notes = {};
  std::optional<int64_t> first_unequal_step = {};  // where equal bits were required
  bool left_out = false;  // not comparable for a known, harmless cause; it decides nothing
  Cause cause = Cause::kWrongResult;
};

inline Finding finding_of(const Judgement& judgement) {
  return {judgement.verdict, judgement.reason, judgement.cause};
}

inline Cause cause_of(const Finding& finding) {
  switch (finding.verdict) {
    case Verdict::kDiffer:
      return finding.cause;
    case Verdict::kSlower:
      return Cause::kSlow;
    case Verdict::kUnreadable:
      return Cause::kMissing;
    default:
      return Cause::kNone;
  }
}

inline bool is_less_grave(const Finding& a, const Finding& b) {
  return std::pair(a.verdict, cause_of(a)) < std::pair(b.verdict, cause_of(b));
}

inline bool is_pass(Verdict verdict) {
  return verdict <= Verdict::kAgree;
}

inline std::string_view name_of(Verdict verdict) {
  switch (verdict) {
    case Verdict::kIdentical:
      return "identical";
    case Verdict::kAgree:
      return "agree";
    case Verdict::kUnchecked:
      return "unchecked";
    case Verdict::kNotComparable:
      return "not_comparable";
    case Verdict::kUnreadable:
      return "unreadable";
    case Verdict::kSlower:
      return "slower";
    default:
      return "differ";
  }
}

inline std::string_view name_of(Evidence evidence) {
  switch (evidence) {
    case Evidence::kBits:
      return "bits";
    case Evidence::kFloat64Check:
      return "float64_check";
    case Evidence::kLosses:
      return "losses";
    case Evidence::kProbe:
      return "probe";
    default:
      return "none";
  }
}

inline std::string_view name_of(Cause cause) {
  constexpr std::array kNames = {"",     "slow",        "missing", "unfinished", "wrong_device",
                                 "hung", "wrong_result"};
  return kNames.at(static_cast<size_t>(cause));
}

inline int exit_code(Verdict verdict) {
  switch (verdict) {
    case Verdict::kIdentical:
    case Verdict::kAgree:
    case Verdict::kUnchecked:
      return 0;
    case Verdict::kUnreadable:
      return 2;
    case Verdict::kNotComparable:
      return 3;
    default:
      return 1;
  }
}

}  // namespace lockstep::compare
