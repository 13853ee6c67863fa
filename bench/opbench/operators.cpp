// One lattice case, on both paths.

#include "engine/path_choice.h"
#include "opbench/timing.h"

namespace lockstep::opbench {
namespace {

Timed work_of(const std::string& mode, const engine::Engine& engine) {
  return timed_in_mode(
      mode, [&engine] { engine.run(engine::Part::kForward); }, [&engine] { engine.step(); },
      !engine.fused());
}

/// Operands stay in fp32 under autocast, and the output is counted so too.
void count_work(const Model& model, const checks::PassResult& pass, double forward_flops,
                Row& row) {
  double operands = 0;
  for (const ParameterInfo& info : model.parameters) operands += static_cast<double>(info.size);
  const auto output = static_cast<double>(pass.forward.back().values.size());
  row.count_work(forward_flops, sizeof(float) * operands, sizeof(float) * operands,
                 sizeof(float) * output);
}

void measure_row(const cases::Instance& instance, const checks::PassResult& want,
                 const Format& format, const TimingOptions& options, Device& device, Row& row) {
  const bool narrows_to_bf16 = format.is("fp16") && device.traits().flushes_fp16;
  const checks::PassBudget budget =
      checks::budget_for(narrows_to_bf16 ? "bf16" : format.name, instance.settings.grid.rows());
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
  if (row.fused.status == Status::kOk) {
    attempt(row.fused, [&] {
      const std::string lack = engine::lack_of_kernels(instance.settings.fused_precision, device);
      if (!lack.empty()) throw NoFusedKernel(lack);
      measure(row.fused,
              *engine::make_fused_engine(instance.model, instance.settings, *device.runner()));
    });
  }
  attempt(row.reference, [&] {
    const auto tf32 = allow_tf32_in(format);
    measure(row.reference, *engine::make_reference_engine(instance.model, instance.settings, device,
                                                          format.autocast));
  });
}

}  // namespace

std::vector<Row> measure_operator(const cases::OperatorCase& tested, const Format& format,
                                  const Request& request, Device& device) {
  cases::Instance instance;
  checks::PassResult want;
  Side truth;
  attempt(truth, [&] {
    require_none(format.is("fp8") ? kOnlyMatmulHasFp8 : lack_of(format, device));
    instance = cases::instantiate(tested, request.sizes, 1);
    instance.settings.fused_precision = engine::fused_precision(false, format.autocast);
    want = cases::float64_pass(instance);
  });
  std::vector<Row> rows;
  for (const std::string& mode : request.modes_for(/*has_backward=*/true)) {
    Row& row = rows.emplace_back(
        Row{Family::kLattice, tested.name, describe(request.sizes), format.name, mode});
    row.fused = row.reference = truth;
    if (!format.is("fp32") && !format.is("bf16"))
      row.fused = {Status::kUnsupported, "our kernels are fp32 and bf16 only"};
    if (truth.status == Status::kOk)
      measure_row(instance, want, format, request.timing, device, row);
  }
  return rows;
}

}  // namespace lockstep::opbench
