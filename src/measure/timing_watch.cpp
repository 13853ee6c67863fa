#include "measure/timing_watch.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <ctime>
#include <fstream>
#include <map>
#include <utility>

#include "core/text.h"
#include "host/cores.h"
#include "records/sensors.h"

namespace lockstep::measure {
namespace {

// The kernel counts in ticks of 10 ms, so shorter spans are mostly rounding.
constexpr double kShortestSpanSeconds = 0.5;
// One slowed thread holds up all the others, so this does not grow with their number.
constexpr double kToleratedCores = 0.25;
constexpr auto kClockPeriod = std::chrono::milliseconds(200);
constexpr size_t kMostModelsNamed = 4;

}  // namespace

double busy_ticks(std::istream& proc_stat, const std::vector<int>& cores) {
  double ticks = 0;
  for (std::string line; std::getline(proc_stat, line) && line.starts_with("cpu");) {
    int core = 0;
    double user = 0, nice = 0, system = 0, stolen = 0;
    // Idling, waiting for a disk and serving interrupts are skipped.
    if (!line.starts_with("cpu ") &&
        std::sscanf(line.c_str(), "cpu%d %lf %lf %lf %*f %*f %*f %*f %lf", &core, &user, &nice,
                    &system, &stolen) >= 4 &&
        std::binary_search(cores.begin(), cores.end(), core)) {
      ticks += user + nice + system + stolen;
    }
  }
  return ticks;
}

bool was_busy(const CpuUse& before, const CpuUse& after, int cores, int threads) {
  const double others = (after.everyone - before.everyone) - (after.ours - before.ours);
  return others / (after.wall - before.wall) > std::max(0, cores - threads) + kToleratedCores;
}

TimingWatch::TimingWatch(const Nvml& nvml, int threads, bool full_load)
    : threads_(threads),
      usable_cores_(host::usable_cores()),
      cores_(host::allowed_cores(::getpid())),
      last_reading_(read_cpu_use()) {
  if (nvml.sees_clocks())
    clock_watcher_ = std::thread([this, &nvml, full_load] { watch_card(nvml, full_load); });
}

TimingWatch::~TimingWatch() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  if (clock_watcher_.joinable()) clock_watcher_.join();
}

CpuUse TimingWatch::read_cpu_use() const {
  std::ifstream proc_stat("/proc/stat");
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  return {.wall = std::chrono::duration<double>(now).count(),
          .everyone = busy_ticks(proc_stat, cores_) / static_cast<double>(::sysconf(_SC_CLK_TCK)),
          .ours = static_cast<double>(std::clock()) / CLOCKS_PER_SEC};
}

void TimingWatch::watch_card(const Nvml& nvml, bool full_load) {
  constexpr int kTicksPerCount = 5;  // of the processes, which is the slower question
  std::map<std::string, int> in_a_row;
  for (int64_t tick = 0;; ++tick) {
    std::vector<std::string> reasons = nvml.throttle_reasons();
    if (full_load) std::erase(reasons, kPowerLimit);
    std::map<std::string, int> before = std::exchange(in_a_row, {});
    for (const std::string& reason : nvml.hardware_slowdowns())
      in_a_row[reason] = before[reason] + 1;
    const int others = tick % kTicksPerCount == 0 ? nvml.other_processes().value_or(0) : 0;
    std::unique_lock lock(mutex_);
    for (const auto& [reason, count] : in_a_row) {
      if (count >= kLastingReadings) slowdowns_.insert(reason);
    }
    other_processes_ = std::max<int64_t>(other_processes_, others);
    throttled_ = throttled_ || !reasons.empty();
    throttle_reasons_.insert(reasons.begin(), reasons.end());
    if (wake_.wait_for(lock, kClockPeriod, [this] { return stopping_; })) return;
  }
}

void TimingWatch::model_finished(const std::string& name) {
  add_once(since_last_reading_, name);
  const CpuUse now = read_cpu_use();
  if (now.wall - last_reading_.wall >= kShortestSpanSeconds) {
    if (was_busy(last_reading_, now, static_cast<int>(cores_.size()), threads_)) {
      for (const std::string& model : since_last_reading_) add_once(busy_models_, model);
    }
    since_last_reading_.clear();
    last_reading_ = now;
  }
  const std::lock_guard lock(mutex_);
  if (std::exchange(throttled_, false)) add_once(throttled_models_, name);
}

void TimingWatch::describe_card(MachineRecord& machine) const {
  const std::lock_guard lock(mutex_);
  for (const std::string& reason : slowdowns_) add_once(machine.hardware_slowdowns, reason);
  machine.other_processes = std::max(machine.other_processes, other_processes_);
}

std::vector<std::string> TimingWatch::warnings() const {
  std::vector<std::string> warnings;
  if (threads_ > usable_cores_) {
    warnings.push_back(fmt::format("{} threads share {}, which slows training", threads_,
                                   count_of(usable_cores_, "core")));
  }
  if (!busy_models_.empty()) {
    warnings.push_back("the machine was busy with other work while timing " +
                       join(busy_models_, ", ", kMostModelsNamed));
  }
  if (!throttled_models_.empty()) {
    const std::lock_guard lock(mutex_);
    warnings.push_back(
        fmt::format("the GPU was throttled by {} while timing {}",
                    join({throttle_reasons_.begin(), throttle_reasons_.end()}, " and "),
                    join(throttled_models_, ", ", kMostModelsNamed)));
  }
  return warnings;
}

}  // namespace lockstep::measure
