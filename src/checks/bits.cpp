#include "checks/bits.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "io/bytes.h"

namespace lockstep::checks {
namespace {

/// Equal, or one is the other as a JSON tool that keeps 15 digits has saved it.
bool same_figure(double got, double want) {
  const auto saved = [](double x) {
    return std::strtod(fmt::format("{:.15g}", x).c_str(), nullptr);
  };
  return got == want || (std::isnan(got) && std::isnan(want)) || got == saved(want) ||
         want == saved(got);
}

}  // namespace

std::optional<BitDifference> first_loss_difference(const std::vector<double>& got,
                                                   const std::vector<double>& want) {
  for (size_t step = 0; step < std::min(got.size(), want.size()); ++step) {
    if (got[step] == want[step] || (!std::isfinite(got[step]) && !std::isfinite(want[step]))) {
      continue;
    }
    return BitDifference{
        static_cast<int64_t>(step),
        fmt::format("at step {}: the loss is {:.9g}, not {:.9g}", step, got[step], want[step])};
  }
  return std::nullopt;
}

std::optional<BitDifference> first_difference(const Training& got, const Training& want) {
  if (got.init_sha256 != want.init_sha256) {
    return BitDifference{0, "before step 0: the starting weights are not the same"};
  }
  if (auto difference = first_loss_difference(got.losses, want.losses)) return difference;
  const int64_t count = std::min(std::ssize(got.losses), std::ssize(want.losses));
  if (got.losses.size() != want.losses.size()) {
    return BitDifference{count, fmt::format("at step {}: there are {} losses, not {}", count,
                                            got.losses.size(), want.losses.size())};
  }
  const auto at_the_end = [&](const char* what) {
    return BitDifference{count - 1, fmt::format("after step {}, the last: {}", count - 1, what)};
  };
  if (got.data_sha256 != want.data_sha256) return at_the_end("the batches' hash is not the same");
  if (got.weights_sha256 != want.weights_sha256 ||
      !same_figure(got.final_weight_norm, want.final_weight_norm)) {
    return at_the_end("the losses are equal but the weights are not");
  }
  if (!same_figure(got.probe_mean, want.probe_mean) ||
      !same_figure(got.probe_absmax, want.probe_absmax) ||
      !same_figure(got.probe_sum, want.probe_sum)) {
    return at_the_end("the weights are equal but the probe is not");
  }
  return std::nullopt;
}

std::string bits_of(const Training& training) {
  std::string bits = fmt::format("{} {} {} {} ", training.weights_sha256, training.probe_mean,
                                 training.probe_absmax, training.probe_sum);
  for (const double loss : training.losses) io::append_bytes(bits, loss);
  return bits;
}

}  // namespace lockstep::checks
