#include "probes/tally.h"

#include <algorithm>
#include <cmath>

#include "core/statistics.h"
#include "core/text.h"
#include "device/device.h"
#include "device/operator_log.h"

namespace lockstep::probes {

Tally::Tally(const Probe& probe) : probe_(probe) {
  record_.name = probe.name;
  record_.seconds = 0;
  record_.probe.emplace().oracle = probe.oracle;
  record_.probe->unit = probe.unit;
}

void Tally::run(Round& round) {
  FallbackLog fallbacks;
  try {
    probe_.run(round);
    round.device.synchronize();
    if (round.checked == 0) give_up("it checked nothing");
  } catch (const WrongResult& wrong) {
    give_up(wrong.what());
    record_.wrong_result = true;
  } catch (const Unsupported& reason) {
    if (shortest_turn_ == 0) throw;
    give_up(reason.what());
  } catch (const std::exception& error) {
    give_up("it could not run: " + first_line(error.what()));
  }
  if (record_.cpu_fallbacks.empty()) record_.cpu_fallbacks = fallbacks.operators();
  add(round);
}

void Tally::add(const Round& round) {
  constexpr size_t kSamplesOfTurn = 32, kMostSamples = 1 << 14;
  const double seconds = round.clock.seconds();
  shortest_turn_ = shortest_turn_ == 0 ? seconds : std::min(shortest_turn_, seconds);
  record_.seconds += seconds;
  record_.audit = round.audit;
  record_.probe->checked += round.checked;
  if (!round.coverage.empty()) record_.probe->coverage = round.coverage;
  const size_t stride = round.timings.size() / kSamplesOfTurn + 1;
  for (size_t i = 0; i < round.timings.size(); ++i) {
    const Timing& timing = round.timings[i];
    total_.work += timing.work;
    total_.seconds += timing.seconds;
    if (i % stride == 0) samples_.push_back(timing.seconds / timing.work);
  }
  if (samples_.size() < kMostSamples) return;
  for (size_t i = 0; 2 * i < samples_.size(); ++i) samples_[i] = samples_[2 * i];
  samples_.resize(samples_.size() / 2);
}

ModelRecord Tally::record() const {
  ModelRecord record = record_;
  if (samples_.empty()) return record;
  const MedianEstimate step = estimate_median(samples_);
  record.probe->rate = 1 / step.median;
  if (!probe_.times_the_device) return record;
  record.steps_per_second = total_.work / total_.seconds;
  Speed& speed = record.speed.emplace();
  speed.median = step.median;
  speed.spread = step.spread;
  // A few samples give no interval but their range.
  const auto [least, most] = std::ranges::minmax(samples_);
  speed.median_low = std::isnan(step.low) ? least : step.low;
  speed.median_high = std::isnan(step.high) ? most : step.high;
  return record;
}

}  // namespace lockstep::probes
