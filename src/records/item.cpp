#include "records/item.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace lockstep {

void Rate::set_median(double seconds, double least, double most) {
  if (!(0 < least && least <= seconds && seconds <= most && std::isfinite(most))) return;
  typical = 1 / seconds;
  low = 1 / most;
  high = 1 / least;
}

std::string rate_digits(double rate) {
  return rate >= 100 && rate < 1e7 ? fmt::format("{:.0f}", rate) : fmt::format("{:.3g}", rate);
}

std::string Rate::text() const {
  return std::isfinite(typical) ? rate_digits(typical) + ' ' + unit : "-";
}

void Item::fail(const Failure& more) {
  if (!failure) {
    failure = more;
    return;
  }
  std::tie(failure->verdict, failure->culprit) = std::max(failure->gravity(), more.gravity());
  failure->message += "; " + more.message;
  if (!failure->step) failure->step = more.step;
}

void Item::add(Check check) {
  if (check.failure) fail(*check.failure);
  checks.push_back(std::move(check));
}

Oracle Item::strongest_oracle() const {
  Oracle strongest = Oracle::kNone;
  for (const Check& check : checks) {
    if (!check.failure) strongest = std::max(strongest, check.oracle);
  }
  return strongest;
}

int64_t Item::checked_steps() const {
  int64_t steps = 0;
  for (const Check& check : checks) steps = std::max(steps, check.steps);
  return steps;
}

const Training& Item::trained() const {
  static const Training none;
  return training ? *training : none;
}

}  // namespace lockstep
