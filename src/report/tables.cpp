#include "report/tables.h"

#include <fmt/format.h>

#include <cmath>

#include "compare/grouping.h"
#include "compare/loss_curve.h"
#include "core/text.h"
#include "report/figures.h"

namespace lockstep::report {
namespace {

using Row = std::vector<TableCell>;

/// The first `text_columns` are text and the rest numbers.
Table table_of(std::initializer_list<const char*> titles, size_t text_columns) {
  Table table;
  for (const char* title : titles) {
    table.columns.push_back({title, table.columns.size() >= text_columns});
  }
  return table;
}

void add_row(Table& table, std::initializer_list<std::string> texts) {
  Row& row = table.rows.emplace_back();
  for (const std::string& text : texts) {
    row.push_back({text});
  }
}

/// The model's name and verdict, then `texts`.
void add_model_row(Table& table, const compare::ModelOutcome& model,
                   std::initializer_list<std::string> texts) {
  add_row(table, texts);
  const compare::Verdict verdict = model.judgement.verdict;
  Row& row = table.rows.back();
  row.insert(row.begin(), {{model.name}, {std::string(compare::name_of(verdict)), verdict}});
}

Section scorecard_results(const compare::Comparison& comparison) {
  Section section = {"Scorecard", table_of({"model", "verdict", "check", "params", "final", "best",
                                            "90%", "spread", "steps/s"},
                                           3)};
  for (const compare::ModelOutcome& outcome : comparison.models) {
    const compare::LoadedModel& model = *comparison.runs[0].find(outcome.name);
    const compare::CurveSummary curve = compare::summarize_curve(model.record.losses);
    const double error = worst_check_error(model.record);
    add_model_row(
        section.table, outcome,
        {std::string(check_result(model)) +
             (std::isnan(error) ? "" : " " + fmt::format("{:.2g}", error)),
         std::to_string(model.record.n_params), loss_text(curve.final), loss_text(curve.best),
         step_text(curve.step_at_90_percent), scientific(curve.late_spread),
         plain_number(compare::step_rate(model.record).value)});
  }
  section.caption =
      "check: against float64, with the worst error over its budget. final, best: losses. 90%: the "
      "step, from 0, at which 90% of the improvement was reached. spread: the standard deviation "
      "of the last tenth of the losses.";
  return section;
}

Section pair_results(const compare::Comparison& comparison) {
  Section section = {"Models", table_of({"model", "verdict", "left", "right", "gap", "step",
                                         "wt L2", "wt max", "speed"},
                                        2)};
  for (const compare::ModelOutcome& model : comparison.models) {
    const double left = final_loss(comparison.runs[0], model.name);
    const double right = final_loss(comparison.runs[1], model.name);
    const compare::WeightDistance weights =
        model.weights.value_or(compare::WeightDistance{kNotMeasured, kNotMeasured});
    add_model_row(section.table, model,
                  {loss_text(left), loss_text(right), scientific(std::abs(left - right)),
                   step_text(model.first_step_apart), scientific(weights.relative_l2),
                   scientific(weights.largest),
                   model.speed ? ratio_text(model.speed->typical.value) + "x" : "-"});
  }
  section.caption =
      "left, right, gap: the final losses. step: the first, from 0, whose losses are over 1e-6 "
      "apart, relative. wt L2, wt max: the relative L2 and the largest gap between the final "
      "weights. speed: right over left, so above 1 the right run is the quicker.";
  return section;
}

Section fleet_results(const compare::Comparison& comparison) {
  Section section = {"Models",
                     table_of({"model", "verdict", "fused runs by their bits", "passed"}, 3)};
  for (size_t index = 0; index < comparison.models.size(); ++index) {
    size_t present = 0;
    size_t passed = 0;
    for (const compare::JudgedRun& run : comparison.run_outcomes) {
      const std::optional<compare::Cell>& cell = run.cells[index];
      present += cell ? 1 : 0;
      passed += cell && compare::is_pass(cell->judgement.verdict) ? 1 : 0;
    }
    std::vector<std::string> sizes;
    for (const size_t size : comparison.models[index].bit_groups) {
      sizes.push_back(std::to_string(size));
    }
    add_model_row(
        section.table, comparison.models[index],
        {sizes.empty() ? "-" : join(sizes, " + ", 6), fmt::format("{} of {}", passed, present)});
  }
  return section;
}

Section scorecard_speed(const compare::Comparison& comparison) {
  Section section = {"Speed", table_of({"model", "path", "ms a step", "95% interval", "tokens/s",
                                        "GFLOP/s", "peak", "MiB"},
                                       2)};
  for (const compare::LoadedModel& model : comparison.runs[0].models) {
    if (const std::optional<Speed>& speed = model.record.speed) {
      const auto bytes =
          speed->peak_device_bytes ? speed->peak_device_bytes : speed->peak_host_bytes;
      add_row(
          section.table,
          {model.record.name, model.record.path, plain_number(1e3 * speed->median),
           range_text({0, 1e3 * speed->median_low, 1e3 * speed->median_high}, plain_number),
           plain_number(speed->tokens_per_second), plain_number(speed->flops_per_second / 1e9),
           std::isnan(speed->share_of_peak) ? "-"
                                            : fmt::format("{:.1f}%", 100 * speed->share_of_peak),
           bytes ? std::to_string(*bytes >> 20) : "-"});
    }
  }
  section.caption =
      "The median step, with its interval within this one process. peak: the share of the device's "
      "measured peak rate. MiB: peak memory, the device's where it has its own.";
  return section;
}

Section pair_speed(const compare::Comparison& comparison) {
  Section section = {"Speed", table_of({"model", "the right run is", "left steps/s",
                                        "right steps/s", "ratio", "interval"},
                                       2)};
  const auto add = [&](const std::string& name, const compare::SpeedRatio& speed) {
    add_row(section.table,
            {name, std::string(compare::reading_of(speed.typical)), plain_number(speed.left_rate),
             plain_number(speed.right_rate), ratio_text(speed.typical.value) + "x",
             range_text(speed.typical, ratio_text)});
  };
  for (const compare::ModelOutcome& model : comparison.models) {
    if (model.speed) {
      add(model.name, *model.speed);
    }
  }
  if (comparison.mean_speed) {
    add("geometric mean", *comparison.mean_speed);
    section.caption =
        comparison.mean_speed->sampled
            ? "From the median steps. The intervals allow for noise between processes."
            : "A run has no samples of its step time, so the intervals are wide.";
  }
  return section;
}

Section fleet_speed(const compare::Comparison& comparison) {
  Section section = {"Speed", table_of({"model", "median steps/s", "range over the runs"}, 1)};
  for (const compare::ModelOutcome& model : comparison.models) {
    const compare::Interval rates = fleet_rates(comparison, model.name);
    add_row(section.table,
            {model.name, plain_number(rates.value), range_text(rates, plain_number)});
  }
  return section;
}

std::string or_dash(const std::string& value) {
  return value.empty() ? "-" : value;
}

/// "2.11.0 (998), 2.14.1 (2)"
std::string values_with_counts(const std::vector<std::string>& values) {
  std::vector<std::string> parts;
  for (const compare::Group& group :
       compare::group_by(compare::indices_where(values.size(), [](size_t) { return true; }),
                         [&](size_t run) { return values[run]; })) {
    parts.push_back(fmt::format("{} ({})", or_dash(values[group[0]]), group.size()));
  }
  return join(parts, ", ", 4);
}

}  // namespace

Section results_section(const compare::Comparison& comparison) {
  switch (comparison.mode) {
    case compare::Mode::kScorecard:
      return scorecard_results(comparison);
    case compare::Mode::kPair:
      return pair_results(comparison);
    default:
      return fleet_results(comparison);
  }
}

Section speed_section(const compare::Comparison& comparison) {
  switch (comparison.mode) {
    case compare::Mode::kScorecard:
      return scorecard_speed(comparison);
    case compare::Mode::kPair:
      return pair_speed(comparison);
    default:
      return fleet_speed(comparison);
  }
}

Section setup_section(const compare::Comparison& comparison) {
  const bool pair = comparison.mode == compare::Mode::kPair;
  const bool fleet = comparison.mode == compare::Mode::kFleet;
  Section section = {comparison.runs.size() == 1 ? "Set-up" : "What varies in the set-up"};
  section.table = pair ? table_of({"setting", "left", "right"}, 3)
                       : table_of({"setting", fleet ? "values (runs)" : "value"}, 2);
  for (const auto& [name, values] : comparison.settings) {
    if (pair) {
      add_row(section.table, {name, or_dash(values[0]), or_dash(values[1])});
    } else {
      add_row(section.table, {name, fleet ? values_with_counts(values) : values[0]});
    }
  }
  return section;
}

}  // namespace lockstep::report
