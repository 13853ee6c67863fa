#pragma once

// What opbench is asked to measure, and the rows that it answers with.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cases/operator_cases.h"
#include "core/statistics.h"

namespace lockstep::opbench {

struct TimingOptions {
  bool graph = true;  // where the device has graphs
  int warmup = 3;
  int samples = 0;  // 0: until the median is known well enough
};

struct Request {
  std::vector<std::string> operators;
  std::vector<std::string> modes{"fwd_bwd"};
  cases::Sizes sizes;
  TimingOptions timing;
  DeviceSettings device{"", 0, Tf32::kOff};
  std::string csv, json;  // files; "-" is standard output
};

struct Latency {
  MedianEstimate seconds{kNotMeasured, kNotMeasured, kNotMeasured, kNotMeasured};  // a call
  int samples = 0;
  bool graph = false;
};

/// From best to worst.
enum class Status { kOk, kUnsupported, kFailed };

/// One implementation of one case. It is timed only if it agrees with float64.
struct Side {
  Status status = Status::kOk;
  std::string problem{};
  double error_over_budget = kNotMeasured;
  Latency latency{};

  /// Throws `Error`, saying what is off by how much, unless the error is within the budget.
  void accept(double error, const std::string& tensor);
};

/// Runs `measure`. What it throws becomes the side's status, and voids its latency.
void attempt(Side& side, const std::function<void()>& measure);

struct Row {
  std::string op;
  std::string size;
  std::string mode;
  std::string rival = "reference";  // what `reference` is
  double flops = kNotMeasured;      // a call
  double bytes = kNotMeasured;      // the least that a call must read and write
  Side fused{}, reference{};

  Status status() const { return std::max(fused.status, reference.status); }
  /// Empty if the status is `kOk`.
  std::string problem() const;
};

/// One row for each mode.
std::vector<Row> measure_operator(const cases::OperatorCase& tested, const Request& request,
                                  Device& device);

struct OptimizerCase {
  std::string name;
  std::string summary;
  std::vector<ParameterInfo> (*parameters)();
};

const std::vector<OptimizerCase>& optimizer_cases();

/// Ours beside each of LibTorch's two, without and with clipping.
std::vector<Row> measure_optimizer(const OptimizerCase& tested, const TimingOptions& options,
                                   Device& device);

}  // namespace lockstep::opbench
