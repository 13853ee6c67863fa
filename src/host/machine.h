#pragma once

// Facts about the machine and the process, from the operating system.

#include <string>

namespace lockstep::host {

std::string host_name();
std::string cpu_model();
/// As Python's `platform.platform()` spells it on Linux: system, release, processor and C library.
std::string platform_name();
/// ISO 8601, to the second.
std::string utc_now();

}  // namespace lockstep::host
