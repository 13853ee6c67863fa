#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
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
enum class Evidence : uint8_t { kNone, kBits, kFloat64Check, kLosses };

struct Finding {
  Verdict verdict = Verdict::kNotComparable;
  std::string reason;
};

/// The verdict on one model.
struct Judgement {
  Verdict verdict = Verdict::kNotComparable;
  Evidence evidence = Evidence::kNone;
  std::string reason;
  std::vector<std::string> notes = {};
  std::optional<int64_t> first_unequal_step = {};  // where equal bits were required
  bool left_out = false;  // not comparable for a known, harmless cause; it decides nothing
};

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
    default:
      return "none";
  }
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
