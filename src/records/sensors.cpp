#include "records/sensors.h"

#include <fmt/format.h>

#include <cmath>
#include <set>

#include "core/statistics.h"
#include "core/text.h"

namespace lockstep {

SensorSummary summarize_sensors(const DiagnosisRecord& diagnosis,
                                std::optional<std::string_view> probe) {
  std::vector<double> watts, clocks;
  double peak_celsius = kNotMeasured;
  std::set<std::string> reasons;
  for (const SensorReading& reading : diagnosis.readings) {
    if (probe && reading.probe != *probe) continue;
    if (std::isfinite(reading.watts)) watts.push_back(reading.watts);
    if (std::isfinite(reading.clock_mhz)) clocks.push_back(reading.clock_mhz);
    peak_celsius = std::fmax(peak_celsius, reading.celsius);
    reasons.insert(reading.throttled_by.begin(), reading.throttled_by.end());
  }
  return {estimate_median(watts).median, estimate_median(clocks).median, peak_celsius,
          std::vector(reasons.begin(), reasons.end())};
}

std::string sensors_text(const DiagnosisRecord& diagnosis) {
  const SensorSummary whole = summarize_sensors(diagnosis);
  std::vector<std::string> parts;
  if (std::isfinite(whole.peak_celsius))
    parts.push_back(fmt::format("up to {:.0f} °C", whole.peak_celsius));
  std::set<std::string_view> probes;
  for (const SensorReading& reading : diagnosis.readings) probes.insert(reading.probe);
  std::string heaviest;
  double most_watts = 0;
  for (const std::string_view probe : probes) {
    const SensorSummary summary = summarize_sensors(diagnosis, probe);
    if (!(summary.watts > most_watts)) continue;
    most_watts = summary.watts;
    heaviest = fmt::format("{:.0f} W of {:.0f} and {:.0f} MHz in {}, the heaviest probe",
                           summary.watts, diagnosis.power_limit_watts, summary.clock_mhz, probe);
  }
  if (!heaviest.empty()) parts.push_back(heaviest);
  parts.push_back(whole.throttled_by.empty() ? "never throttled"
                                             : "throttled by " + join(whole.throttled_by));
  return join(parts, "; ");
}

}  // namespace lockstep
