#include "measure/sensor_log.h"

#include <gtest/gtest.h>

#include "records/sensors.h"
#include "support/mock_nvml.h"

namespace lockstep::measure {
namespace {

std::vector<SensorReading> first_readings(const Nvml& nvml) {
  SensorLog log(nvml, [] { return 2.5; });
  log.enter("products_bf16");
  while (log.readings().empty() || log.readings().back().probe.empty()) std::this_thread::yield();
  return log.readings();
}

TEST(SensorLog, ReadsEachSensorOfTheCard) {
  const Nvml nvml("GPU-hot", testing::mock_nvml());
  const SensorReading reading = first_readings(nvml).back();
  EXPECT_EQ(nvml.power_limit_watts(), 700);
  EXPECT_EQ(reading.seconds, 2.5);
  EXPECT_EQ(reading.probe, "products_bf16");
  EXPECT_EQ(reading.watts, 691.5);
  EXPECT_EQ(reading.celsius, 88);
  EXPECT_EQ(reading.clock_mhz, 1410);
  EXPECT_EQ(reading.memory_clock_mhz, 3201);
  const std::vector<std::string> causes = {std::string(kPowerLimit), std::string(kHeat)};
  EXPECT_EQ(reading.throttled_by, causes);
}

TEST(SensorLog, AnOlderDriverGivesItsMeanPower) {
  EXPECT_EQ(first_readings(Nvml("GPU-idle", testing::mock_nvml())).back().watts, 75);
}

TEST(SensorLog, ThinningKeepsThePeakAndEveryCauseOfThrottling) {
  DiagnosisRecord diagnosis;
  diagnosis.readings.resize(16);
  for (SensorReading& reading : diagnosis.readings) reading.celsius = 50;
  diagnosis.readings[5].celsius = 90;
  diagnosis.readings[11].throttled_by = {"heat"};
  for (const size_t count : {8, 4, 2, 1}) {
    thin_out(diagnosis.readings);
    ASSERT_EQ(diagnosis.readings.size(), count);
    const SensorSummary summary = summarize_sensors(diagnosis);
    EXPECT_EQ(summary.peak_celsius, 90);
    EXPECT_EQ(summary.throttled_by, std::vector<std::string>{"heat"});
  }
}

}  // namespace
}  // namespace lockstep::measure
