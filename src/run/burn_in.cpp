#include "run/burn_in.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

namespace lockstep::run {
namespace {

/// A loss is a float32, and one that a resumed run has read back is exact only as such.
bool same_loss(double a, double b) {
  return !std::isnan(a) && std::bit_cast<uint32_t>(static_cast<float>(a)) ==
                               std::bit_cast<uint32_t>(static_cast<float>(b));
}

std::string first_difference(const ModelRecord& first, const ModelRecord& again) {
  const auto [before, now] = std::mismatch(first.losses.begin(), first.losses.end(),
                                           again.losses.begin(), again.losses.end(), same_loss);
  const auto step = before - first.losses.begin();
  if (before != first.losses.end() && now != again.losses.end()) {
    return fmt::format("at step {}: the loss is {:.9g}, not {:.9g}", step, *now, *before);
  }
  if (before != first.losses.end() || now != again.losses.end() || !again.error.empty()) {
    return fmt::format("at step {}, where it ended", step);
  }
  if (again.weights_sha256.empty() || again.weights_sha256 != first.weights_sha256) {
    return fmt::format("after step {}, the last: the losses are equal but the weights are not",
                       step - 1);
  }
  if (first.probe_sum != again.probe_sum || first.probe_absmax != again.probe_absmax) {
    return fmt::format("after step {}, the last: the weights are equal but the probe is not",
                       step - 1);
  }
  return {};
}

}  // namespace

bool asks_for_burn_in(const RunSettings& settings) {
  return settings.repeat > 1 || settings.duration_seconds > 0;
}

bool needs_another_pass(const RunSettings& settings, const BurnInRecord& so_far) {
  return asks_for_burn_in(settings) && (so_far.passes < std::max<int64_t>(2, settings.repeat) ||
                                        so_far.seconds < settings.duration_seconds);
}

std::string pass_difference(const ModelRecord& first, const ModelRecord& again, int64_t pass) {
  const std::string difference = first_difference(first, again);
  if (difference.empty()) return {};
  std::string error = fmt::format("burn-in pass {} differs from pass 1 {}", pass, difference);
  if (!again.error.empty()) return error + " (" + again.error + ")";
  if (again.init_sha256 != first.init_sha256) return error + " (its starting weights differ too)";
  if (again.data_sha256 != first.data_sha256) return error + " (its batches differ too)";
  if (first.path != "fused") {
    error += " (on the reference path, where LibTorch itself may vary on a healthy machine)";
  }
  return error;
}

}  // namespace lockstep::run
