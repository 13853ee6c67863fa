// A shaped case's rows: what rules one out, its checks and its timing.

#include <fmt/format.h>

#include <algorithm>

#include "core/text.h"
#include "engine/path_choice.h"
#include "lockstep/audit.h"
#include "opbench/fused_attention.h"
#include "opbench/room.h"
#include "opbench/shaped_pass.h"
#include "opbench/shapes.h"
#include "opbench/timing.h"

namespace lockstep::opbench {
namespace {

bool is_differentiable(const ShapedCase& tested, const Format& format) {
  return tested.has_backward && !format.is("fp8");
}

/// Empty if the case has this mode and format on this device, whatever its shape.
std::string obstacle_to(const ShapedCase& tested, const Format& format, const std::string& mode,
                        const Device& device) {
  if (format.is("fp8") && !tested.has_fp8) return kOnlyMatmulHasFp8;
  if (mode != "fwd" && !is_differentiable(tested, format)) {
    return (tested.has_backward ? "fp8" : tested.name) + " has no backward pass";
  }
  return lack_of(format, device);
}

Plan fitting_plan(const ShapedCase& tested, const NamedShape& shape, const Format& format,
                  const std::string& mode, const TimingOptions& options, double free_bytes,
                  const Device& device) {
  Plan plan = tested.plan(shape, format.type, device.id().is_cpu());
  require_room(plan, mode != "fwd", options.graph && device.has_graphs(), free_bytes);
  return plan;
}

/// Throws `Error` unless every element of every call that `work` makes is judged, and is right.
void audit_calls(const Device::Work& work, Row& row) {
  const Audit audit(Audit::Coverage::kWhole);
  work();
  const AuditRecord record = audit.record();
  std::vector<std::string> names;
  double worst = kNotMeasured;
  for (const OperatorRecord& op : record.operators) {
    names.push_back(op.name);
    worst = std::fmax(worst, op.worst_share);
  }
  row.reference_operators = join(names, " ");
  if (!record.findings.empty()) {
    row.reference.error_over_budget = worst;
    throw Error(record.findings.front());
  }
  if (!record.gaps.empty()) throw Error("it could not be checked: " + record.gaps.front());
  for (const OperatorRecord& op : record.operators) {
    if (op.judged < op.calls) throw Error("it could not be checked: " + op.name);
    row.reference.accept(op.worst_share, op.name);
  }
  if (!record.passed) throw Error("it could not be checked: the audit judged no call");
}

/// The audit cannot see into a graph, so the timed results are held to the audited ones. Their bits
/// may differ, since some kernels add in any order.
void accept_repeat(const Tensors& timed, const Tensors& audited, const Format& format, Side& side) {
  const double tolerance = checks::budget_for(format.is("fp8") ? "bf16" : format.name, 0).tolerance;
  for (size_t i = 0; i < audited.size(); ++i) {
    const auto size = audited[i].abs().max().item<double>();
    const auto moved = timed.at(i).sub(audited[i]).abs_().max().item<double>();  // NaN if any is
    side.accept(moved / std::max(size, checks::kUnderflow) / tolerance,
                i == 0 ? "the timed output" : "a timed gradient");
  }
}

/// Ours is held to LibTorch's audited results, before the timing and after it.
void measure_fused(const ShapedPass& pass, const Tensors& audited, const Format& format,
                   const TimingOptions& options, Device& device, Row& row) {
  require_none(engine::lack_of_kernels(Precision::kBf16, device));
  const FusedAttention ours(pass, *device.runner());
  const Timed timed = timed_in_mode(
      row.mode, [&] { ours.forward(); }, [&] { ours.forward_and_backward(); }, false);
  timed.work();
  accept_repeat(ours.results(), audited, format, row.fused);
  row.fused.latency = measure_latency(timed, options, device);
  accept_repeat(ours.results(), audited, format, row.fused);
}

void measure_plan(const ShapedCase& tested, const Plan& plan, const Format& format,
                  const TimingOptions& options, Device& device, Row& row) {
  row.count_work(plan.flops, plan.operand_bytes(), plan.gradient_bytes(), plan.output.bytes());
  device.reset_memory();
  const auto tf32 = allow_tf32_in(format);
  ShapedPass pass(plan, is_differentiable(tested, format), device);
  const Timed timed = timed_in_mode(
      row.mode, [&] { pass.forward(); }, [&] { pass.forward_and_backward(); }, true);
  audit_calls(timed.work, row);
  const Tensors audited = pass.results();
  row.reference.latency = measure_latency(timed, options, device);
  accept_repeat(pass.results(), audited, format, row.reference);
  if (!tested.has_fused) return;
  row.fused = {};
  attempt(row.fused, [&] { measure_fused(pass, audited, format, options, device, row); });
}

}  // namespace

std::vector<Row> measure_shaped(const ShapedCase& tested, const NamedShape& shape,
                                const Format& format, const Request& request, double free_bytes,
                                Device& device) {
  const bool differentiable = is_differentiable(tested, format);
  std::vector<Row> rows;
  for (const std::string& mode : request.modes_for(differentiable)) {
    Row& row = rows.emplace_back(
        Row{Family::kShaped, tested.name, shape_text(tested, shape), format.name, mode});
    row.fused = {Status::kUnsupported, tested.has_fused
                                           ? "ours is checked against LibTorch's"
                                           : "we have no kernel for this operator alone"};
    attempt(row.reference, [&] {
      require_none(obstacle_to(tested, format, mode, device));
      const Plan plan =
          fitting_plan(tested, shape, format, mode, request.timing, free_bytes, device);
      measure_plan(tested, plan, format, request.timing, device, row);
    });
  }
  return rows;
}

void refuse_unfit_shape(const ShapedCase& tested, const NamedShape& shape, const Request& request,
                        double free_bytes, const Device& device) {
  for (const Format& format : request.formats) {
    for (const std::string& mode : request.modes_for(is_differentiable(tested, format))) {
      if (!obstacle_to(tested, format, mode, device).empty()) continue;
      try {
        fitting_plan(tested, shape, format, mode, request.timing, free_bytes, device);
      } catch (const cases::UnfitSizes& error) {
        throw Error(fmt::format("--shape: {} at {} in {}: {}", tested.name,
                                shape_text(tested, shape), format.name, error.what()));
      }
    }
  }
}

}  // namespace lockstep::opbench
