#include "measure/sensor_log.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace lockstep::measure {
namespace {

constexpr auto kPeriod = std::chrono::milliseconds(100);
constexpr size_t kMostReadings = 1024;

void merge(SensorReading& kept, SensorReading other) {
  if (other.celsius > kept.celsius) std::swap(kept, other);
  for (std::string& reason : other.throttled_by) {
    if (std::ranges::count(kept.throttled_by, reason) == 0) {
      kept.throttled_by.push_back(std::move(reason));
    }
  }
}

}  // namespace

void thin_out(std::vector<SensorReading>& readings) {
  std::vector<SensorReading> fewer;
  for (size_t i = 0; i < readings.size(); ++i) {
    i % 2 == 0 ? fewer.push_back(readings[i]) : merge(fewer.back(), readings[i]);
  }
  readings = std::move(fewer);
}

SensorLog::SensorLog(const Nvml& nvml, std::function<double()> clock) {
  if (!nvml.sees_clocks()) return;
  watcher_ = std::thread([this, &nvml, clock = std::move(clock)] { watch(nvml, clock); });
}

SensorLog::~SensorLog() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  lock.unlock();
  wake_.notify_one();
  if (watcher_.joinable()) watcher_.join();
}

void SensorLog::enter(const std::string& probe) {
  const std::lock_guard lock(mutex_);
  probe_ = probe;
}

std::vector<SensorReading> SensorLog::readings() const {
  const std::lock_guard lock(mutex_);
  return readings_;
}

void SensorLog::watch(const Nvml& nvml, const std::function<double()>& clock) {
  for (int64_t tick = 0, ticks_per_entry = 1;; ++tick) {
    SensorReading reading = nvml.read_sensors();
    reading.seconds = clock();
    std::unique_lock lock(mutex_);
    reading.probe = probe_;
    if (readings_.size() == kMostReadings && tick % ticks_per_entry == 0) {
      thin_out(readings_);
      ticks_per_entry *= 2;
    }
    tick % ticks_per_entry == 0 ? readings_.push_back(reading) : merge(readings_.back(), reading);
    if (wake_.wait_for(lock, kPeriod, [this] { return stopping_; })) return;
  }
}

}  // namespace lockstep::measure
