#pragma once

// What both programs that show a diagnosis read from its record.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/results.h"

namespace lockstep::results {

/// A diagnosis has no losses, so a reader of version 1 would take it for a failed training.
inline constexpr int kDiagnosisFormatVersion = 2;

inline constexpr double kMostDiagnosisSeconds = 30 * 86400;

// Two of the causes in `SensorReading::throttled_by`. A healthy card meets the first at full load.
inline constexpr std::string_view kPowerLimit = "its power limit";
inline constexpr std::string_view kHeat = "heat";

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

/// "644 TFLOP/s", or "-" if it has no rate.
std::string rate_text(const ProbeRecord& probe);

/// A probe's error, with the seed of a wrong result.
std::string failure_text(const ModelRecord& probe);

/// Such as "up to 61 °C; 692 W of 700 and 1410 MHz in products_bf16, the heaviest probe".
std::string sensors_text(const DiagnosisRecord& diagnosis);

}  // namespace lockstep::results
