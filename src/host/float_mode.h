#pragma once

#include <string>

namespace lockstep::host {

inline constexpr const char* kUsualFloatMode = "nearest";

/// How this thread's arithmetic rounds: "nearest", "upward", "downward" or "toward zero", and then
/// ", flush to zero" if subnormal numbers are lost. A library can change either as it loads.
std::string float_mode();

/// Names an unusual mode as the reason for wrong bits.
std::string blame_float_mode(const std::string& mode);

}  // namespace lockstep::host
