#pragma once

// The relative errors that are always allowed. They follow from constants and shapes, so no device
// has a say in them. docs/verification.md states each, with its reason.

#include <algorithm>
#include <string_view>

namespace lockstep::checks {

struct PassBudget {
  const char* name;
  double tolerance;  // of outputs
  double gradient_tolerance;
  double cancelling_tolerance;  // of gradients whose sums nearly cancel
  double faint_floor;           // the least size of one of those, as a share of its layer's largest
  double nudge;                 // a relative change that is sure to alter how a weight rounds
};

inline constexpr PassBudget kFp32Budget{"fp32", 2e-5, 2e-5, 4e-4, 1e-4, 0x1p-22};
inline constexpr PassBudget kTf32Budget{"tf32", 2e-2, 6e-2, 6e-2, 1e-2, 0x1p-10};
inline constexpr PassBudget kFp16Budget{"fp16", 2e-2, 8e-2, 8e-2, 1e-2, 0x1p-10};
inline constexpr PassBudget kBf16Budget{"bf16", 1e-1, 3e-1, 3e-1, 1e-2, 0x1p-7};

/// LibTorch may add a gradient's terms one position after another. The error of so long a sum grows
/// with it, and no nudge shows that.
inline PassBudget budget_for(std::string_view precision, int positions) {
  constexpr double kPositionsCovered = 1 << 14;
  PassBudget budget = kFp32Budget;
  for (const PassBudget& narrow : {kTf32Budget, kFp16Budget, kBf16Budget}) {
    if (narrow.name == precision) budget = narrow;
  }
  budget.gradient_tolerance = std::max(
      budget.gradient_tolerance, kFp32Budget.gradient_tolerance * positions / kPositionsCovered);
  return budget;
}

}  // namespace lockstep::checks
