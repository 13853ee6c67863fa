#pragma once

// What a diagnosis's readings of a GPU come to.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "records/manifest.h"

namespace lockstep {

inline constexpr double kMostDiagnosisSeconds = 30 * 86400;

// Two of the causes in `SensorReading::throttled_by`. A healthy card meets the first at full load.
inline constexpr std::string_view kPowerLimit = "its power limit";
inline constexpr std::string_view kHeat = "heat";

/// A healthy card may show a hardware slowdown for a moment, as it changes its clocks.
inline constexpr int kLastingReadings = 3;

/// NaN where no reading has the figure.
struct SensorSummary {
  double watts = kNotMeasured;      // the median
  double clock_mhz = kNotMeasured;  // the median
  double peak_celsius = kNotMeasured;
  std::vector<std::string> throttled_by;
};

/// Of the readings taken while `probe` ran, or of all.
SensorSummary summarize_sensors(const DiagnosisRecord& diagnosis,
                                std::optional<std::string_view> probe = std::nullopt);

/// Such as "up to 61 °C; 692 W of 700 and 1410 MHz in products_bf16, the heaviest probe".
std::string sensors_text(const DiagnosisRecord& diagnosis);

}  // namespace lockstep
