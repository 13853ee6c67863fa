// One case of the table, on both paths.

#include "opbench/timing.h"

namespace lockstep::opbench {
namespace {

Timed work_of(const std::string& mode, const engine::Engine& engine) {
  const Device::Work forward = [&engine] { engine.run(engine::Part::kForward); };
  const Device::Work both = [&engine] { engine.step(); };
  // A backward pass may overwrite what the forward pass kept, so it never runs twice in a row.
  return {mode == "fwd" ? forward : both, !engine.fused(), true,
          mode == "bwd" ? forward : Device::Work()};
}

/// Forward reads the operands and writes the output. Backward reads the operands and the output's
/// gradient, writes their gradients, and counts twice the FLOPs.
void count_work(const Model& model, const checks::PassResult& pass, double forward_flops,
                Row& row) {
  double operands = 0;
  for (const ParameterInfo& info : model.parameters) operands += static_cast<double>(info.size);
  const auto output = static_cast<double>(pass.forward.back().values.size());
  const int forward = row.mode == "bwd" ? 0 : 1;
  const int backward = row.mode == "fwd" ? 0 : 1;
  row.bytes = sizeof(float) * (forward * (operands + output) + backward * (2 * operands + output));
  if (forward_flops > 0) row.flops = (forward + 2 * backward) * forward_flops;
}

void measure_row(const cases::Instance& instance, const checks::PassResult& want,
                 const TimingOptions& options, Device& device, Row& row) {
  const Grid& grid = instance.settings.grid;
  const checks::PassBudget budget = checks::budget_for("fp32", grid.rows());
  const auto measure = [&](Side& side, engine::Engine& engine) {
    const auto accept = [&](const checks::PassResult& got) {
      const PathCheck check = cases::judge(instance, got, want, budget);
      side.accept(check.worst_error_over_budget, check.first_failure.value_or(LayerError{}).tensor);
    };
    accept(cases::run_instance(instance, engine));
    count_work(instance.model, want, engine.forward_flops(), row);
    side.latency = measure_latency(work_of(row.mode, engine), options, device);
    accept(
        {engine.observations(), engine.read(engine::Quantity::kGradients)});  // of the timed calls
  };
  attempt(row.fused, [&] {
    if (device.runner() == nullptr) throw NoFusedKernel(device.no_runner_reason());
    measure(row.fused,
            *engine::make_fused_engine(instance.model, instance.settings, *device.runner()));
  });
  attempt(row.reference, [&] {
    measure(row.reference, *engine::make_reference_engine(instance.model, instance.settings, device,
                                                          Precision::kFp32));
  });
}

}  // namespace

std::vector<Row> measure_operator(const cases::OperatorCase& tested, const Request& request,
                                  Device& device) {
  cases::Instance instance;
  checks::PassResult want;
  Side truth;
  attempt(truth, [&] {
    instance = cases::instantiate(tested, request.sizes, 1);
    want = cases::float64_pass(instance);
  });
  std::vector<Row> rows;
  for (const std::string& mode : request.modes) {
    Row& row = rows.emplace_back(Row{tested.name, describe(request.sizes), mode});
    row.fused = row.reference = truth;
    if (truth.status == Status::kOk) measure_row(instance, want, request.timing, device, row);
  }
  return rows;
}

}  // namespace lockstep::opbench
