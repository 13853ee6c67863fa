#pragma once

// Facts about the machine and the process, from the operating system.

#include <sys/types.h>

#include <string>
#include <vector>

namespace lockstep::host {

std::string host_name();
std::string cpu_model();
/// As Python's `platform.platform()` spells it on Linux: system, release, processor and C library.
std::string platform_name();
/// ISO 8601, to the second.
std::string utc_now();

/// The numbers of the cores that a process may run on; never empty.
std::vector<int> allowed_cores(pid_t process);

/// How many cores this process can keep busy: those allowed, or fewer under a container's quota.
int usable_cores();

}  // namespace lockstep::host
