#include "host/cores.h"

#include <dlfcn.h>
#include <sched.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <thread>

#include "host/limits.h"
#include "lockstep/error.h"

namespace lockstep::host {
namespace {

#ifdef __linux__
/// From whichever runtime LibTorch has brought.
template <typename Function>
Function* openmp_function(const char* name) {
  return reinterpret_cast<Function*>(::dlsym(RTLD_DEFAULT, name));
}

void run_on_all_places() {
  auto* count_places = openmp_function<int()>("omp_get_num_places");
  auto* count_cores = openmp_function<int(int)>("omp_get_place_num_procs");
  auto* list_cores = openmp_function<void(int, int*)>("omp_get_place_proc_ids");
  if (count_places == nullptr || count_cores == nullptr || list_cores == nullptr) return;
  cpu_set_t all = {};
  for (int place = 0; place < count_places(); ++place) {
    std::vector<int> cores(count_cores(place));
    list_cores(place, cores.data());
    for (const int core : cores) CPU_SET(core, &all);
  }
  if (CPU_COUNT(&all) > 0) ::sched_setaffinity(0, sizeof all, &all);
}
#else
void run_on_all_places() {}  // macOS binds no thread
#endif

}  // namespace

std::vector<int> allowed_cores([[maybe_unused]] pid_t process) {
  std::vector<int> cores;
#ifdef __linux__
  cpu_set_t allowed;
  if (::sched_getaffinity(process, sizeof(allowed), &allowed) == 0) {
    for (int core = 0; core < CPU_SETSIZE; ++core) {
      if (CPU_ISSET(core, &allowed)) cores.push_back(core);
    }
  }
#endif
  if (cores.empty()) {
    cores.resize(std::max(1U, std::thread::hardware_concurrency()));
    std::iota(cores.begin(), cores.end(), 0);
  }
  return cores;
}

void bind_thread(int core) {
#ifdef __linux__
  cpu_set_t only = {};
  CPU_SET(core, &only);
  if (::sched_setaffinity(0, sizeof only, &only) == 0) return;
#endif
  throw Error("cannot keep a thread on core " + std::to_string(core));
}

int usable_cores() {
  const int cores = static_cast<int>(allowed_cores(::getpid()).size());
  return std::min(cores, core_quota().value_or(cores));
}

std::string openmp_binding_variable() {
  for (const char* name : {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY"}) {
    const char* value = std::getenv(name);
    // OMP_PROC_BIND=false overrules the others.
    if (value != nullptr && *value != '\0') return ::strcasecmp(value, "false") == 0 ? "" : name;
  }
  return {};
}

void settle_openmp() {
  // LLVM's threads would otherwise spin for 200 ms, into the next model's timing.
  ::setenv("KMP_BLOCKTIME", "1", 0);
  if (!openmp_binding_variable().empty()) run_on_all_places();
}

}  // namespace lockstep::host
