#include "measure/peak.h"

#include <gtest/gtest.h>

#include <memory>
#include <vector>

namespace lockstep::measure {
namespace {

/// A CPU on which whatever is timed takes `seconds`.
class ScriptedCpu final : public Device {
 public:
  ScriptedCpu() : Device(c10::Device(c10::kCPU), {}) {}

  std::unique_ptr<Timeline> timeline() override { return std::make_unique<OneInterval>(seconds); }

  double seconds = 1;

 private:
  struct OneInterval final : Timeline {
    explicit OneInterval(double seconds) : length(seconds) {}
    void mark() override {}
    std::vector<double> intervals() override { return {length}; }
    double length;
  };
};

TEST(Peak, ABusyMomentDoesNotInflateAModelsShare) {
  ScriptedCpu cpu;
  cpu.seconds = 2;
  const double while_busy = cpu.peak_flops();
  ASSERT_GT(while_busy, 0);

  Speed speed;
  speed.flops_per_second = while_busy;
  for (const double seconds : {1.0, 4.0}) {  // free, and then busy again
    cpu.seconds = seconds;
    relate_to_peak(speed, cpu, "fp32");
    EXPECT_DOUBLE_EQ(speed.share_of_peak, 0.5);
  }
}

TEST(Peak, IsOfThePrecisionThatItNames) {
  ScriptedCpu cpu;  // so slow that it multiplies only the smallest matrices
  const double of_products = 2.0 * 128 * 128 * 128;
  ASSERT_GT(cpu.measure_peak("fp32"), of_products);
  for (const char* precision : {"bf16", "fp16"}) {
    Speed speed;
    relate_to_peak(speed, cpu, precision);
    EXPECT_EQ(speed.peak_precision, precision);
    EXPECT_EQ(speed.peak_flops, of_products);
  }
}

}  // namespace
}  // namespace lockstep::measure
