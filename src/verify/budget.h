#pragma once

// The relative errors that are allowed. They follow from constants and shapes, so no device has a
// say in them. docs/verification.md has the measurements behind each.

#include <algorithm>
#include <cmath>

namespace lockstep::verify {

struct Budget {
  const char* name;
  double tolerance;  // of outputs
  double gradient_tolerance;
  double cancelling_tolerance;  // of gradients whose sums nearly cancel
  double s4_step_tolerance;     // of S4's step, the least exact of those
  double faint_floor;  // the least size of one that can vanish, as a share of its layer's largest
};

inline constexpr Budget kFp32Budget{"fp32", 2e-5, 2e-5, 4e-4, 4e-3, 1e-4};
inline constexpr Budget kTf32Budget{"tf32", 2e-2, 6e-2, 6e-2, 6e-2, 1e-2};
inline constexpr Budget kFp16Budget{"fp16", 2e-2, 8e-2, 8e-2, 8e-2, 1e-2};
inline constexpr Budget kBf16Budget{"bf16", 1e-1, 3e-1, 3e-1, 3e-1, 1e-2};

/// Leaves room for the float32 errors that grow with size: of sums over all positions, which
/// LibTorch may take one after another, and of S4's phases along a line.
inline Budget widened(Budget budget, int positions, int longest_line) {
  constexpr double kPositionsCovered = 1 << 14;
  constexpr double kLengthCovered = 8;
  const double of_sums = kFp32Budget.gradient_tolerance * positions / kPositionsCovered;
  const double of_phases =
      kFp32Budget.cancelling_tolerance * std::sqrt(longest_line / kLengthCovered);
  budget.gradient_tolerance = std::max(budget.gradient_tolerance, of_sums);
  budget.cancelling_tolerance = std::max({budget.cancelling_tolerance, of_sums, of_phases});
  budget.s4_step_tolerance = std::max(budget.s4_step_tolerance, budget.cancelling_tolerance);
  return budget;
}

}  // namespace lockstep::verify
