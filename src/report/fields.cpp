#include "report/fields.h"

#include <algorithm>
#include <cmath>

#include "compare/loss_curve.h"
#include "report/conclusion.h"
#include "report/figures.h"

namespace lockstep::report {
namespace {

using Fields = std::vector<Field>;

void append_fields(Fields& fields, const Fields& more) {
  fields.insert(fields.end(), more.begin(), more.end());
}

Fields scorecard_fields(const LoadedModel& model) {
  const compare::CurveSummary curve = compare::summarize_curve(model.record.losses);
  const Interval rate = compare::step_rate(model.record);
  return {{"n_params", model.record.n_params},
          {"loss_final", curve.final},
          {"loss_best", curve.best},
          count_field("step_at_90_percent", curve.step_at_90_percent),
          {"late_spread", curve.late_spread},
          {"steps_per_second", rate.value},
          {"steps_per_second_low", rate.low},
          {"steps_per_second_high", rate.high},
          {"check", std::string(check_result(model))},
          {"worst_error_over_budget", worst_check_error(model.record)}};
}

Fields pair_fields(const Comparison& comparison, const ModelOutcome& model) {
  const double left = final_loss(comparison.runs[0], model.name);
  const double right = final_loss(comparison.runs[1], model.name);
  Fields fields = {
      {"left_loss_final", left},
      {"right_loss_final", right},
      {"loss_difference", std::abs(left - right)},
      count_field("first_step_apart", model.first_step_apart),
      count_field("first_unequal_step", model.judgement.first_unequal_step),
      {"weights_relative_l2", model.weights ? model.weights->relative_l2 : kNotMeasured},
      {"weights_largest_difference", model.weights ? model.weights->largest : kNotMeasured}};
  append_fields(fields, speed_fields(model.speed));
  return fields;
}

}  // namespace

Field cause_field(Cause cause) {
  return cause == Cause::kNone ? Field{"cause", {}} : Field{"cause", std::string(name_of(cause))};
}

Fields card_fields(const RunRecord& run, const std::string& prefix) {
  const MachineRecord& machine = run.machine;
  const auto gained = [&](int64_t EccCounts::*count) -> std::optional<int64_t> {
    if (!machine.ecc_before || !machine.ecc_after) {
      return std::nullopt;
    }
    return std::max<int64_t>(*machine.ecc_after.*count, 0) -
           std::max<int64_t>(*machine.ecc_before.*count, 0);
  };
  Fields fields = {{"gpu_uuid", machine.gpu_uuid},
                   {"gpu_pci", machine.gpu_pci},
                   {"gpu_serial", machine.gpu_serial},
                   count_field("new_ecc_corrected", gained(&EccCounts::corrected)),
                   count_field("new_ecc_uncorrected", gained(&EccCounts::uncorrected)),
                   {"started", run.started}};
  for (Field& field : fields) {
    field.key.insert(0, prefix);
  }
  return fields;
}

Fields speed_fields(const std::optional<SpeedRatio>& speed) {
  const SpeedRatio ratio = speed.value_or(SpeedRatio{});
  return {{"left_steps_per_second", ratio.left_rate},
          {"right_steps_per_second", ratio.right_rate},
          {"speed_ratio", ratio.typical.value},
          {"speed_ratio_low", ratio.typical.low},
          {"speed_ratio_high", ratio.typical.high},
          speed ? Field{"speed", std::string(reading_of(ratio.typical))} : Field{"speed", {}}};
}

Fields model_fields(const Comparison& comparison, const ModelOutcome& model) {
  Fields fields = {{"name", model.name},
                   {"verdict", std::string(name_of(model.judgement.verdict))},
                   {"evidence", std::string(name_of(model.judgement.evidence))},
                   {"left_out", model.judgement.left_out}};
  if (comparison.mode == Mode::kScorecard) {
    const LoadedModel* loaded = comparison.runs[0].find(model.name);
    append_fields(fields, loaded != nullptr ? scorecard_fields(*loaded) : scorecard_fields({}));
  } else if (comparison.mode == Mode::kPair) {
    append_fields(fields, pair_fields(comparison, model));
  }
  append_fields(fields, {{"reason", model.judgement.reason},
                         cause_field(cause_of(finding_of(model.judgement))),
                         {"rests_on", std::string(rests_on(comparison, model))}});
  return fields;
}

Fields run_fields(const Comparison& comparison, size_t run) {
  const RunRecord& record = comparison.runs[run].record;
  const JudgedRun& outcome = comparison.run_outcomes[run];
  Fields fields = {{"path", comparison.runs[run].path},
                   {"verdict", std::string(name_of(outcome.finding.verdict))},
                   {"outlier", outcome.outlier},
                   {"host", record.machine.host},
                   {"device_name", record.device_name},
                   record.rank ? Field{"rank", record.rank->rank} : Field{"rank", {}},
                   count_field("bit_group", outcome.bit_group),
                   {"relative_speed", outcome.speed ? outcome.speed->value : kNotMeasured},
                   {"slow", !outcome.slow.empty()},
                   {"reason", outcome.finding.reason},
                   cause_field(cause_of(outcome.finding)),
                   {"memory_ratio", outcome.memory_ratio}};
  append_fields(fields, card_fields(record));
  return fields;
}

}  // namespace lockstep::report
