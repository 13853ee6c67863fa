#pragma once

// Which cores a process has.

#include <sys/types.h>

#include <string>
#include <vector>

namespace lockstep::host {

/// The numbers of the cores that a process may run on; never empty.
std::vector<int> allowed_cores(pid_t process);

#ifdef __linux__
inline constexpr bool kBindsThreads = true;
#else
inline constexpr bool kBindsThreads = false;
#endif

/// Keeps the calling thread on one core. Throws `Error` if the system does not.
void bind_thread(int core);

/// How many threads this process can keep busy: its cores, or fewer under a container's quota.
int usable_cores();

/// The variable, such as OMP_PROC_BIND, that has OpenMP bind its threads; empty if none does.
std::string openmp_binding_variable();

/// Call before counting cores or starting threads. Told to bind, OpenMP ties the main thread to its
/// first place as LibTorch loads, and every later thread inherits that. This gives the calling
/// thread all of OpenMP's places.
void settle_openmp();

}  // namespace lockstep::host
