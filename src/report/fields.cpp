#include "report/fields.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "checks/loss_curve.h"
#include "checks/outcome.h"
#include "checks/standing.h"
#include "report/conclusion.h"
#include "report/figures.h"

namespace lockstep::report {
namespace {

void append(Fields& fields, const Fields& more) {
  fields.insert(fields.end(), more.begin(), more.end());
}

Field figure(const char* key, double value, const char* title, std::string (*spell)(double)) {
  return {key, value, title, spell(value)};
}

Field step_field(const char* key, std::optional<int64_t> step, const char* title) {
  return {key, count_field(key, step).value, title, step_text(step)};
}

const Item& item_in(const LoadedRun& run, const std::string& name) {
  static const Item absent;
  const Item* item = run.find(name);
  return item == nullptr ? absent : *item;
}

/// NaN if there was no pass, or if any error is NaN.
double worst_error(const std::vector<PathCheck>& passes) {
  double worst = passes.empty() ? kNotMeasured : 0;
  for (const PathCheck& pass : passes) {
    if (!std::isnan(worst) && !(pass.worst_error_over_budget <= worst))
      worst = pass.worst_error_over_budget;
  }
  return worst;
}

Fields scorecard_fields(const LoadedRun& run, const Item& item) {
  const Training& training = item.trained();
  const checks::CurveSummary curve = checks::summarize_curve(training.losses);
  const Verification* verification = item.details<Verification>();
  const auto passes = verification == nullptr ? std::vector<PathCheck>() : verification->checks;
  const double error = worst_error(passes);
  const std::string check = passes.empty()                            ? "none"
                            : checks::failure_message(passes).empty() ? "passed"
                                                                      : "failed";
  const auto& diagnosis = run.manifest.diagnosis;
  const double watts = diagnosis ? summarize_sensors(*diagnosis, item.name).watts : kNotMeasured;
  return {
      {"", "", "covered", item.checks.empty() ? "" : item.checks[0].coverage},
      {"check", check, "float64\ncheck",
       passes.empty() ? ""
                      : check + (std::isnan(error) ? "" : fmt::format(", {:.0f}%", 100 * error))},
      {"worst_error_over_budget", error},
      {"n_params", training.n_params, "params",
       training.n_params > 0 ? std::to_string(training.n_params) : ""},
      figure("loss_final", curve.final, "final\nloss", loss_text),
      figure("loss_best", curve.best, "best\nloss", loss_text),
      step_field("step_at_90_percent", curve.step_at_90_percent, "learnt\nby step"),
      figure("late_spread", curve.late_spread, "late\njitter", scientific),
      {"steps_per_second", item.rate.typical, "rate", item.rate.text()},
      {"steps_per_second_low", item.rate.low},
      {"steps_per_second_high", item.rate.high},
      {"unit", item.rate.unit},
      figure("", std::round(watts), "watts", plain_number)};
}

Fields pair_fields(const Comparison& comparison, const ItemColumn& column) {
  const auto final_loss = [&](size_t run) {
    return checks::summarize_curve(item_in(comparison.runs[run], column.name).trained().losses)
        .final;
  };
  const auto weights = column.weights.value_or(compare::WeightDistance{kNotMeasured, kNotMeasured});
  Fields fields = {
      figure("left_loss_final", final_loss(0), "final\nloss A", loss_text),
      figure("right_loss_final", final_loss(1), "final\nloss B", loss_text),
      figure("loss_difference", std::abs(final_loss(0) - final_loss(1)), "loss\ngap", scientific),
      step_field("first_step_apart", column.first_step_apart, "apart\nfrom step"),
      count_field("first_unequal_step", column.gravest.first_unequal_step),
      figure("weights_relative_l2", weights.relative_l2, "weight\ngap", scientific),
      figure("weights_largest_difference", weights.largest, "largest\ngap", scientific)};
  for (Field field : ratio_fields(column.speed)) {
    field.title =
        field.key == "speed_ratio" ? "speed\nB / A" : "";  // the rest have their own table
    fields.push_back(field);
  }
  return fields;
}

Fields fleet_fields(const Comparison& comparison, const ItemColumn& column) {
  size_t present = 0, passed = 0;
  for (const size_t run : comparison.runs_where(&LoadedRun::asked)) {
    const std::optional<Cell>& cell =
        comparison.rows[run].cells.at(&column - comparison.columns.data());
    present += cell ? 1 : 0;
    passed += cell && is_pass(cell->verdict) ? 1 : 0;
  }
  const std::vector<size_t>& groups = column.bit_groups;
  const Rate rates = rates_of(comparison, column.name);
  return {
      {"", {}, "runs that\npassed", fmt::format("{} of {}", passed, present)},
      {"",
       {},
       "fused runs with\nequal bits",
       groups.empty()
           ? ""
           : fmt::format("{} of {}", groups[0], std::reduce(groups.begin(), groups.end()))},
      {"", {}, "median rate", rates.text()},
      {"", {}, "range", range_text({0, rates.low, rates.high}, plain_number)},
      {"",
       {},
       "slowest over\nbaseline",
       std::isnan(column.speed_over_baseline) ? "" : ratio_text(column.speed_over_baseline) + "x"}};
}

}  // namespace

Fields verdict_fields(Verdict verdict, std::optional<Culprit> culprit) {
  const VerdictWords& words = words_of(verdict);
  return {{"verdict", words.name},
          *words.cause == '\0' ? Field{"cause"} : Field{"cause", words.cause},
          is_failure(verdict) ? Field{"at_fault", name_of(culprit.value_or(Culprit::kUnknown))}
                              : Field{"at_fault"}};
}

Fields card_fields(const Manifest& run, const std::string& prefix) {
  const MachineRecord& machine = run.machine;
  const std::optional<EccCounts> errors = checks::new_ecc_errors(machine);
  return {{prefix + "gpu_uuid", machine.gpu_uuid},
          {prefix + "gpu_pci", machine.gpu_pci},
          {prefix + "gpu_serial", machine.gpu_serial},
          errors ? Field{prefix + "new_ecc_corrected", errors->corrected}
                 : Field{prefix + "new_ecc_corrected"},
          errors ? Field{prefix + "new_ecc_uncorrected", errors->uncorrected}
                 : Field{prefix + "new_ecc_uncorrected"},
          {prefix + "started", run.started}};
}

Fields ratio_fields(const std::optional<SpeedRatio>& speed) {
  const SpeedRatio ratio = speed.value_or(SpeedRatio{});
  const std::string reading(reading_of(ratio.typical));
  const auto rate = [&](double value) {
    return ratio.unit.empty() ? "" : Rate{ratio.unit, value}.text();
  };
  return {speed ? Field{"speed", reading, "run B is", reading} : Field{"speed"},
          {"left_steps_per_second", ratio.left_rate, "A", rate(ratio.left_rate)},
          {"right_steps_per_second", ratio.right_rate, "B", rate(ratio.right_rate)},
          {"speed_ratio", ratio.typical.value, "B / A",
           speed ? ratio_text(ratio.typical.value) + "x" : ""},
          {"speed_ratio_low", ratio.typical.low, "interval", range_text(ratio.typical, ratio_text)},
          {"speed_ratio_high", ratio.typical.high}};
}

Fields item_fields(const Comparison& comparison, const ItemColumn& column) {
  const Cell& cell = column.gravest;
  const RungWords rung = rung_of(comparison, column);
  const Fields verdict = verdict_fields(cell.verdict, cell.blamed);
  Fields fields = {
      {"name", column.name}, verdict[0], {"evidence", rung.evidence}, {"left_out", cell.left_out}};
  if (comparison.layout == Layout::kFleet) {
    append(fields, fleet_fields(comparison, column));
  } else if (comparison.layout == Layout::kPair) {
    append(fields, pair_fields(comparison, column));
  } else if (!comparison.runs.empty()) {
    append(fields, scorecard_fields(comparison.runs[0], item_in(comparison.runs[0], column.name)));
  }
  append(fields, {{"reason", cell.reason}, verdict[1], {"rests_on", rung.rests_on}, verdict[2]});
  return fields;
}

Fields run_fields(const Comparison& comparison, size_t run) {
  const Manifest& manifest = comparison.runs[run].manifest;
  const RunRow& row = comparison.rows[run];
  const Fields verdict = verdict_fields(row.verdict, row.culprit);
  Fields fields = {{"path", comparison.runs[run].path},
                   verdict[0],
                   {"outlier", row.outlier},
                   {"host", manifest.machine.host},
                   {"device_name", manifest.device_name},
                   manifest.rank ? Field{"rank", manifest.rank->rank} : Field{"rank"},
                   count_field("bit_group", row.bit_group),
                   {"relative_speed", row.speed.value_or(Interval{}).value},
                   {"slow", row.topics.contains(Finding::Topic::kSlow)},
                   {"reason", row.reason},
                   verdict[1],
                   {"memory_ratio", row.memory_ratio}};
  append(fields, card_fields(manifest));
  append(fields, {verdict[2], {"in_baseline", comparison.runs[run].trusted}});
  return fields;
}

}  // namespace lockstep::report
