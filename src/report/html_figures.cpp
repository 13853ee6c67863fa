#include "report/html_figures.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <set>

#include "checks/loss_curve.h"
#include "core/text.h"
#include "report/charts.h"
#include "report/escape.h"
#include "report/figures.h"

namespace lockstep::report {
namespace {

constexpr double kEqualLosses = 1e-8;      // below one float32 rounding, so only zero is drawn here
constexpr double kNegligibleError = 1e-3;  // of the budget

/// One model in each run that is drawn for it; null where a run lacks it.
using Shown = std::vector<const Item*>;

/// A section with one small figure a model. `draw` returns nothing to leave a model out.
std::string small_multiples(
    const Comparison& comparison, std::string_view id, std::string_view title,
    std::string_view caption, bool with_legend,
    const std::function<std::string(const Shown&, const std::string&)>& draw) {
  std::string figures;
  for (const ItemColumn& model : comparison.columns) {
    Shown shown;
    std::vector<std::string> paths;
    for (const size_t run : model.shown_runs) {
      shown.push_back(comparison.runs[run].find(model.name));
      paths.push_back(comparison.runs[run].path);
    }
    const std::string chart = draw(shown, model.name);
    if (chart.empty()) {
      continue;
    }
    std::string key;  // a fleet draws other runs for each model
    if (comparison.layout == Layout::kFleet) {
      key = with_legend ? legend(paths)
                        : R"(<p class="legend">)" + escape_xml(join(paths, " and ")) + "</p>";
    }
    figures += fmt::format("<figure><figcaption>{}</figcaption>{}{}</figure>\n",
                           escape_xml(model.name), chart, key);
  }
  if (figures.empty()) {
    return {};
  }
  const std::string key =
      with_legend && comparison.layout == Layout::kPair
          ? legend({"A: " + comparison.runs[0].path, "B: " + comparison.runs[1].path})
          : "";
  return fmt::format(
      "<section id=\"{}\"><h2>{}</h2><p class=\"quiet\">{}</p>{}<div "
      "class=\"multiples\">\n{}</div></section>\n",
      id, title, caption, key, figures);
}

/// Raises each layer's dot for `series` to the worst of the model's checks. NaN counts as infinite.
void add_layer_errors(const Verification& verification, size_t series, size_t series_count,
                      std::vector<DotRow>& rows) {
  for (const PathCheck& check : verification.checks) {
    for (const LayerError& layer : check.layers) {
      auto row = std::find_if(rows.begin(), rows.end(),
                              [&](const DotRow& r) { return r.label == layer.layer; });
      if (row == rows.end()) {
        row = rows.insert(row, {layer.layer, std::vector<Interval>(series_count), ""});
      }
      const double error = std::isnan(layer.error_over_budget)
                               ? std::numeric_limits<double>::infinity()
                               : layer.error_over_budget;
      row->dots[series].value = std::fmax(row->dots[series].value, error);
    }
  }
}

std::string layer_chart(const Shown& shown, const std::string& /*name*/) {
  std::vector<DotRow> rows;
  std::set<std::string> budgets;
  for (size_t series = 0; series < shown.size(); ++series) {
    if (shown[series] == nullptr) {
      continue;
    }
    if (const auto* verification = shown[series]->details<Verification>()) {
      add_layer_errors(*verification, series, shown.size(), rows);
      for (const PathCheck& check : verification->checks) {
        budgets.insert(check.budget);
      }
    }
  }
  for (DotRow& row : rows) {
    double worst = 0;
    for (Interval& dot : row.dots) {
      worst = std::fmax(worst, dot.value);
      dot.value = dot.value < kNegligibleError ? kNegligibleError : dot.value;
    }
    row.text = fmt::format("{}{:.2g}", worst <= 1 ? "" : "✗ ", worst);
  }
  return rows.empty() ? ""
                      : dot_chart(rows, 1) + R"(<p class="legend">Budget: )" +
                            escape_xml(join({budgets.begin(), budgets.end()}, " and ")) + "</p>";
}

/// The last reading up to each whole second, for as long as a diagnosis may last.
std::vector<double> by_second(const Manifest& run, double SensorReading::*figure) {
  std::vector<double> values;
  if (!run.diagnosis) {
    return values;
  }
  double last = kNotMeasured;
  for (const SensorReading& reading : run.diagnosis->readings) {
    if (reading.seconds > 0 && reading.seconds <= kMostDiagnosisSeconds) {
      values.resize(std::max(values.size(), static_cast<size_t>(std::ceil(reading.seconds))), last);
    }
    last = reading.*figure;
  }
  return values;
}

DotRow ratio_row(const std::string& label, const Interval& ratio) {
  std::string text =
      reading_of(ratio) == "faster" ? ratio_text(ratio.value) + "× as fast" : "within noise";
  if (reading_of(ratio) == "slower") {
    text = "takes " + ratio_text(1 / ratio.value) + "× as long";
  }
  return {label, {ratio}, text};
}

}  // namespace

std::string speed_figure(const Comparison& comparison) {
  const bool pair = comparison.layout == Layout::kPair;
  std::vector<DotRow> rows;
  std::set<std::string> units;
  for (const ItemColumn& column : comparison.columns) {
    if (column.speed) rows.push_back(ratio_row(column.name, column.speed->typical));
    if (const Rate rate = rates_of(comparison, column.name); !pair && std::isfinite(rate.typical)) {
      rows.push_back({column.name, {{rate.typical, rate.low, rate.high}}, rate.text()});
      units.insert(rate.unit);
    }
  }
  if (comparison.mean_speed)
    rows.push_back(ratio_row("geometric mean", comparison.mean_speed->typical));
  // Rates in different units share no scale.
  const std::string chart = units.size() > 1 ? "" : dot_chart(rows, pair ? 1 : 0);
  const char* caption =
      pair ? "Run B's speed over run A's, with its interval. Right of the line is faster."
           : "The median rate, with the 95% interval of one run or the range of several.";
  return chart.empty() ? chart : fmt::format(R"(<p class="quiet">{}</p>{})", caption, chart);
}

std::string machine_speed_figure(const Comparison& comparison) {
  constexpr size_t kMostShown = 16;
  std::vector<DotRow> rows;
  for (size_t run = 0; run < comparison.runs.size(); ++run) {
    if (const std::optional<Interval>& speed = comparison.rows[run].speed) {
      rows.push_back(ratio_row(short_place(comparison.runs[run]), *speed));
    }
  }
  if (rows.empty()) {
    return {};
  }
  std::stable_sort(rows.begin(), rows.end(), [](const DotRow& a, const DotRow& b) {
    return a.dots[0].value < b.dots[0].value;
  });
  const std::string all =
      rows.size() > kMostShown
          ? folded_away(fmt::format("All {} runs", rows.size()), dot_chart(rows, 1))
          : "";
  rows.resize(std::min(rows.size(), kMostShown));
  return fmt::format(
      R"(<section id="machines"><h2>Speed by machine</h2><p class="quiet">Each run's mean speed over that of {}, the slowest first.</p>{}{}</section>)",
      comparison.has_baseline() ? "the baseline" : "a typical run on the same device",
      dot_chart(rows, 1), all);
}

std::string sensor_figures(const Comparison& comparison) {
  std::vector<const LoadedRun*> shown;
  for (const LoadedRun& run : comparison.runs) {
    if (run.asked && run.manifest.diagnosis && !run.manifest.diagnosis->readings.empty())
      shown.push_back(&run);
  }
  if (shown.empty()) {
    return {};
  }
  if (comparison.layout == Layout::kFleet) {
    shown.front() =
        std::ranges::max(shown, {}, [](const LoadedRun* run) { return run->sensors.peak_celsius; });
    shown.resize(1);
  }
  std::string figures;
  for (const auto& [title, figure] : {std::pair{"Power in watts", &SensorReading::watts},
                                      {"Temperature in °C", &SensorReading::celsius},
                                      {"Clock in MHz", &SensorReading::clock_mhz}}) {
    std::vector<Curve> curves;
    for (const LoadedRun* run : shown)
      curves.push_back({by_second(run->manifest, figure), curves.size()});
    figures += fmt::format("<figure><figcaption>{}</figcaption>{}</figure>\n", title,
                           line_chart(curves, std::string(title) + " by second", 0, "second"));
  }
  std::vector<std::string> names;
  for (const LoadedRun* run : shown) names.push_back(short_place(*run));
  return legend(names) + "<div class=\"multiples\">\n" + figures + "</div>";
}

std::string loss_figures(const Comparison& comparison) {
  return small_multiples(
      comparison, "losses", "Loss curves", "The loss at each step, on a log scale.", true,
      [](const Shown& shown, const std::string& name) {
        std::vector<Curve> curves;
        for (size_t series = 0; series < shown.size(); ++series) {
          if (shown[series] != nullptr && shown[series]->training) {
            curves.push_back({shown[series]->trained().losses, series});
          }
        }
        return curves.empty() ? "" : line_chart(curves, "Loss of " + name + " by step");
      });
}

std::string loss_difference_figures(const Comparison& comparison) {
  return small_multiples(
      comparison, "differences", "Loss difference by step",
      "The relative difference between two runs' losses, on a log scale. Equal losses lie along "
      "the bottom, at 1e-08. Training amplifies rounding, so a late rise is normal unless both "
      "runs are fused.",
      false, [](const Shown& shown, const std::string& name) -> std::string {
        if (shown.size() < 2 || shown[0] == nullptr || shown[1] == nullptr || !shown[0]->training) {
          return {};
        }
        Curve curve;
        for (size_t step = 0;
             step < std::min(shown[0]->trained().losses.size(), shown[1]->trained().losses.size());
             ++step) {
          curve.values.push_back(checks::relative_difference(shown[0]->trained().losses[step],
                                                             shown[1]->trained().losses[step]));
        }
        if (!curve.values.empty() && shown[0]->trained().losses == shown[1]->trained().losses) {
          return R"(<p class="quiet">Equal at every step.</p>)";
        }
        return line_chart({curve}, "Relative loss difference of " + name + " by step",
                          kEqualLosses);
      });
}

std::string check_figures(const Comparison& comparison) {
  return small_multiples(
      comparison, "checks", "Error over budget by layer",
      "Each layer's worst error against float64, over every path, phase and set of "
      "weights checked. Right of the line, at 1, it fails.",
      true, layer_chart);
}

}  // namespace lockstep::report
