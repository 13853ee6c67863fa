#include "checks/losses.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "checks/loss_curve.h"
#include "core/mixer_traits.h"
#include "core/text.h"

namespace lockstep::checks {
namespace {

/// How far apart the first losses of healthy machines may be, relative, and why if not float32.
struct Rounding {
  double tolerance;
  std::string_view cause;
};

// Between the published runs, first losses are within 1.5e-7, or 2.7e-5 where cuDNN used TF32.
// The last two tolerances are a few units of their format's rounding.
constexpr Rounding kFloat32 = {1e-5, ""};
constexpr Rounding kCudnnTf32 = {2e-4, "TF32"};
constexpr Rounding kMatmulTf32 = {1e-3, "TF32"};
constexpr Rounding kHalfPrecision = {2e-2, "half precision"};

// Training amplifies rounding, but not within ten steps: healthy float32 runs are then still within
// 3e-6. One published GPU run is 3e-4 off, which is worth a note. At 5% the gradients are wrong.
constexpr size_t kEarlySteps = 10;
constexpr double kDriftOverTolerance = 10;
constexpr double kGrossDrift = 0.05;

// The published runs' late losses are within 0.6% of each other, except where they near zero: there
// they are 26% apart, which is under 0.1% of the first loss.
constexpr double kLateBand = 0.10;
constexpr double kLateBandOfChecked = 0.25;
constexpr double kLateFloor = 0.005;  // of the first loss

Rounding rounding_of(const Subject& subject) {
  const PrecisionRecord& precision = subject.run.precision;
  if (subject.training.path == "fused") {
    return kFloat32;
  }
  if (precision.compute == "bf16" || precision.compute == "fp16") {
    return kHalfPrecision;
  }
  if (precision.matmul_tf32.value_or(false)) {
    return kMatmulTf32;
  }
  const bool cudnn_tf32 =
      precision.cudnn_tf32.value_or(false) && precision.cudnn_enabled.value_or(true);
  return cudnn_tf32 && mixer_traits(subject.training.mixer).may_use_cudnn ? kCudnnTf32 : kFloat32;
}

Rounding coarser_rounding(const Subject& left, const Subject& right) {
  return std::max(rounding_of(left), rounding_of(right),
                  [](const Rounding& a, const Rounding& b) { return a.tolerance < b.tolerance; });
}

bool within_late_band(Losses left, Losses right, double band) {
  const double a = late_mean(left);
  const double b = late_mean(right);
  const double gap = std::abs(a - b);
  return std::isfinite(gap) && gap <= band * std::max(std::abs(a), std::abs(b)) +
                                          kLateFloor * std::min(left[0], right[0]);
}

double largest_difference(Losses left, Losses right) {
  double largest = 0;
  for (size_t step = 0; step < left.size(); ++step) {
    largest = std::max(largest, relative_difference(left[step], right[step]));
  }
  return largest;
}

/// Audits the early steps of this very training.
std::string audit_command(const Subject& subject) {
  const Manifest& run = subject.run;
  std::string command = fmt::format(
      "lockstep-pretrain --out audit --only {} --kernels reference --audit-steps {} --seed {} "
      "--steps {} --batch {} --t-len {}",
      shell_quoted(subject.item.name), kEarlySteps, run.seed, run.steps, run.batch, run.t_len);
  if (run.precision.compute != "fp32")
    command += " --precision " + shell_quoted(run.precision.compute);
  if (!run.init_directory.empty()) command += " --init " + shell_quoted(run.init_directory);
  if (run.size == "custom") return command + " --zoo YOURS.json";
  return run.size.empty() || run.size == "small" ? command
                                                 : command + " --size " + shell_quoted(run.size);
}

std::vector<std::string> early_notes(Losses left, Losses right, const Rounding& rounding,
                                     const Subject& subject) {
  const double drift = largest_difference(left, right);
  if (drift > kDriftOverTolerance * rounding.tolerance) {
    return {fmt::format(
        "early drift: the losses are {:.1e} apart within {} steps, more than rounding explains. "
        "To find the operator, run this on each machine: {}",
        drift, left.size(), audit_command(subject))};
  }
  if (drift > kFloat32.tolerance && !rounding.cause.empty()) {
    return {
        fmt::format("the losses part early, as they may with {}, so they cannot show a small fault",
                    rounding.cause)};
  }
  return {};
}

}  // namespace

bool first_losses_agree(const Subject& left, const Subject& right) {
  return relative_difference(left.training.losses[0], right.training.losses[0]) <=
         coarser_rounding(left, right).tolerance;
}

bool late_losses_agree(const Subject& left, const Subject& right) {
  return within_late_band(left.training.losses, right.training.losses, kLateBand);
}

Ruling rule_on_losses(const Subject& left, const Subject& right, bool both_checked) {
  const Losses a = left.training.losses;
  const Losses b = right.training.losses;
  const Rounding rounding = coarser_rounding(left, right);
  const std::string allowed =
      fmt::format("{:.0e}{}", rounding.tolerance,
                  rounding.cause.empty() ? "" : fmt::format(", allowing for {}", rounding.cause));
  const size_t early = std::min(kEarlySteps, a.size());
  const double band = both_checked ? kLateBandOfChecked : kLateBand;

  if (!first_losses_agree(left, right)) {
    return {Verdict::kWrongResult, Oracle::kLosses,
            fmt::format("the first losses, at step 0, are {:.1e} apart, and the limit is {}",
                        relative_difference(a[0], b[0]), allowed)};
  }
  const auto gross = first_step_beyond(a.first(early), b.first(early), kGrossDrift);
  if (gross && rounding.tolerance <= kCudnnTf32.tolerance) {
    return {Verdict::kWrongResult, Oracle::kLosses,
            fmt::format("the losses are over {:.0f}% apart as early as step {}", 100 * kGrossDrift,
                        *gross)};
  }
  std::vector<std::string> notes = early_notes(a.first(early), b.first(early), rounding, right);
  if (!within_late_band(a, b, band)) {
    return {Verdict::kWrongResult, Oracle::kLosses,
            fmt::format("the late losses average {:.4g} and {:.4g}, outside the band of {:.0f}%",
                        late_mean(a), late_mean(b), 100 * band),
            std::move(notes)};
  }
  return {
      Verdict::kAgree, Oracle::kLosses,
      "by the losses alone, which is weak evidence: the first are within rounding, and the late "
      "ones within a wide band",
      std::move(notes)};
}

}  // namespace lockstep::checks
