#include "report/tables.h"

#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "compare/grouping.h"
#include "compare/loss_curve.h"
#include "core/text.h"
#include "report/conclusion.h"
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
void add_model_row(Table& table, const Comparison& comparison, const ModelOutcome& model,
                   std::initializer_list<std::string> texts) {
  add_row(table, texts);
  const Verdict verdict = model.judgement.verdict;
  Row& row = table.rows.back();
  row.insert(row.begin(),
             {{model.name}, {verdict_words(comparison, finding_of(model.judgement)), verdict}});
}

Section scorecard_results(const Comparison& comparison) {
  Section section = {"Scorecard",
                     table_of({"model", "verdict", "float64\ncheck", "params", "final\nloss",
                               "best\nloss", "learnt\nby step", "late\njitter", "steps/s"},
                              3)};
  for (const ModelOutcome& outcome : comparison.models) {
    const LoadedModel& model = *comparison.runs[0].find(outcome.name);
    const compare::CurveSummary curve = compare::summarize_curve(model.record.losses);
    const double error = worst_check_error(model.record);
    add_model_row(
        section.table, comparison, outcome,
        {std::string(check_result(model)) +
             (std::isnan(error) ? "" : fmt::format(", {:.0f}%", 100 * error)),
         std::to_string(model.record.n_params), loss_text(curve.final), loss_text(curve.best),
         step_text(curve.step_at_90_percent), scientific(curve.late_spread),
         plain_number(compare::step_rate(model.record).value)});
  }
  section.caption =
      "float64 check: its worst error, where 100% is the most allowed. learnt by step: the step, "
      "from 0, at which the loss had made 90% of its fall. late jitter: the standard deviation of "
      "the "
      "last tenth of the losses.";
  return section;
}

Section pair_results(const Comparison& comparison) {
  Section section = {"Models",
                     table_of({"model", "verdict", "final\nloss A", "final\nloss B", "loss\ngap",
                               "apart\nfrom step", "weight\ngap", "largest\ngap", "speed\nB / A"},
                              2)};
  for (const ModelOutcome& model : comparison.models) {
    const double left = final_loss(comparison.runs[0], model.name);
    const double right = final_loss(comparison.runs[1], model.name);
    const compare::WeightDistance weights =
        model.weights.value_or(compare::WeightDistance{kNotMeasured, kNotMeasured});
    add_model_row(section.table, comparison, model,
                  {loss_text(left), loss_text(right), scientific(std::abs(left - right)),
                   step_text(model.first_step_apart), scientific(weights.relative_l2),
                   scientific(weights.largest),
                   model.speed ? ratio_text(model.speed->typical.value) + "x" : "-"});
  }
  section.caption =
      "apart from step: the first step, from 0, whose losses differ by over a millionth. weight "
      "gap: how far apart the final weights are, relative to the size of A's. largest gap: the "
      "most "
      "that any one weight differs. speed: above 1, B is faster.";
  return section;
}

Section fleet_results(const Comparison& comparison) {
  Section section = {
      "Models",
      table_of({"model", "verdict", "runs that\npassed", "fused runs with\nequal bits"}, 2)};
  for (size_t index = 0; index < comparison.models.size(); ++index) {
    size_t present = 0;
    size_t passed = 0;
    for (const JudgedRun& run : comparison.run_outcomes) {
      const std::optional<Cell>& cell = run.cells[index];
      present += cell ? 1 : 0;
      passed += cell && is_pass(cell->judgement.verdict) ? 1 : 0;
    }
    const std::vector<size_t>& groups = comparison.models[index].bit_groups;
    const size_t fused = std::accumulate(groups.begin(), groups.end(), size_t{0});
    add_model_row(section.table, comparison, comparison.models[index],
                  {fmt::format("{} of {}", passed, present),
                   groups.empty() ? "-" : fmt::format("{} of {}", groups[0], fused)});
  }
  return section;
}

Section scorecard_speed(const Comparison& comparison) {
  Section section = {"Speed", table_of({"model", "path", "ms a step", "95% interval", "tokens/s",
                                        "GFLOP/s", "share\nof peak", "memory\nMiB"},
                                       2)};
  for (const LoadedModel& model : comparison.runs[0].models) {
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
      "The median step, with its interval within this one process. share of peak: of the device's "
      "best measured rate. memory: the most in use, the device's where it has its own.";
  return section;
}

Section pair_speed(const Comparison& comparison) {
  Section section = {
      "Speed", table_of({"model", "run B is", "A, steps/s", "B, steps/s", "B / A", "interval"}, 2)};
  const auto add = [&](const std::string& name, const SpeedRatio& speed) {
    add_row(section.table,
            {name, std::string(reading_of(speed.typical)), plain_number(speed.left_rate),
             plain_number(speed.right_rate), ratio_text(speed.typical.value) + "x",
             range_text(speed.typical, ratio_text)});
  };
  for (const ModelOutcome& model : comparison.models) {
    if (model.speed) {
      add(model.name, *model.speed);
    }
  }
  if (comparison.mean_speed) {
    add("geometric mean", *comparison.mean_speed);
    section.caption =
        comparison.mean_speed->sampled
            ? "From the median steps. The intervals allow for noise between processes."
            : "A run timed only its whole training loop, so the intervals are wide.";
  }
  return section;
}

Section fleet_speed(const Comparison& comparison) {
  Section section = {"Speed", table_of({"model", "median steps/s", "range over the runs"}, 1)};
  for (const ModelOutcome& model : comparison.models) {
    const Interval rates = fleet_rates(comparison, model.name);
    add_row(section.table,
            {model.name, plain_number(rates.value), range_text(rates, plain_number)});
  }
  return section;
}

std::string or_dash(const std::string& value) {
  return value.empty() ? "-" : value;
}

/// "2.11.0 (998), 2.14.1 (2: node7, node9)": all but the commonest value say where.
std::string values_with_hosts(const Comparison& comparison, const compare::Setting& setting) {
  std::vector<std::string> hosts;
  for (const LoadedRun& run : comparison.runs) {
    if (run.readable()) {
      hosts.push_back(run.record.machine.host.empty() ? run.path : run.record.machine.host);
    }
  }
  const auto groups = compare::group_by(compare::all_indices(hosts.size()),
                                        [&](size_t run) { return setting.values[run]; });
  std::vector<std::string> parts;
  for (const compare::Group& group : groups) {
    std::vector<std::string> where;
    for (const compare::Group& host :
         compare::group_by(group, [&](size_t run) { return hosts[run]; })) {
      where.push_back(hosts[host[0]]);
    }
    const bool is_usual = groups.size() == 1 || group.size() > groups[1].size();
    parts.push_back(
        fmt::format("{} ({}{})", or_dash(setting.values[group[0]]), group.size(),
                    is_usual || setting.name == "host" ? "" : ": " + join(where, ", ", 8)));
  }
  return join(parts, ", ", setting.name == "host" ? 4 : 8);
}

}  // namespace

Section results_section(const Comparison& comparison) {
  switch (comparison.mode) {
    case Mode::kScorecard:
      return scorecard_results(comparison);
    case Mode::kPair:
      return pair_results(comparison);
    default:
      return fleet_results(comparison);
  }
}

Section history_section(const Comparison& comparison) {
  constexpr size_t kMostShown = 40;
  Section section = {"Runs, in order of their start",
                     table_of({"run", "started", "verdict", "speed", "memory"}, 3)};
  const bool all = comparison.runs.size() <= kMostShown;
  for (size_t run = 1; comparison.has_baseline && run < comparison.runs.size(); ++run) {
    const JudgedRun& outcome = comparison.run_outcomes[run];
    const auto times = [](double ratio) {
      return std::isnan(ratio) ? "-" : ratio_text(ratio) + "x";
    };
    if (all || (outcome.outlier && section.table.rows.size() < kMostShown)) {
      section.table.rows.push_back(
          {{comparison.runs[run].path},
           {or_dash(comparison.runs[run].record.started)},
           {verdict_words(comparison, outcome.finding), outcome.finding.verdict},
           {times(outcome.speed.value_or(Interval{}).value)},
           {times(outcome.memory_ratio)}});
    }
  }
  section.caption = std::string("speed, memory: as multiples of the baseline's.") +
                    (all ? "" : " Only the first bad runs are shown.");
  return section;
}

Section speed_section(const Comparison& comparison) {
  switch (comparison.mode) {
    case Mode::kScorecard:
      return scorecard_speed(comparison);
    case Mode::kPair:
      return pair_speed(comparison);
    default:
      return fleet_speed(comparison);
  }
}

Section setup_section(const Comparison& comparison) {
  const bool pair = comparison.mode == Mode::kPair;
  const bool fleet = comparison.mode == Mode::kFleet;
  Section section = {comparison.runs.size() == 1 ? "Set-up" : "What varies in the set-up"};
  section.table = pair ? table_of({"setting", "run A", "run B"}, 3)
                       : table_of({"setting", fleet ? "values (runs: their hosts)" : "value"}, 2);
  for (const compare::Setting& setting : comparison.settings) {
    const auto& [name, values] = setting;
    if (pair) {
      add_row(section.table, {name, or_dash(values[0]), or_dash(values[1])});
    } else {
      add_row(section.table, {name, fleet ? values_with_hosts(comparison, setting) : values[0]});
    }
  }
  return section;
}

}  // namespace lockstep::report
