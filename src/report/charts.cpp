#include "report/charts.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "report/escape.h"

namespace lockstep::report {
namespace {

// A line chart's frame, in SVG units that are about a pixel each on a phone.
constexpr double kChartWidth = 300;
constexpr double kChartHeight = 160;
constexpr double kPlotLeft = 52;
constexpr double kPlotRight = 290;
constexpr double kPlotTop = 8;
constexpr double kPlotBottom = 138;
constexpr size_t kMaxPoints = 400;

bool is_drawable(double value) {
  return std::isfinite(value) && value > 0;
}

/// A logarithmic axis that grows to hold what it is shown.
class LogAxis {
 public:
  void include(double value) {
    if (is_drawable(value)) {
      low_ = std::min(low_, std::log10(value) - kMargin);
      high_ = std::max(high_, std::log10(value) + kMargin);
    }
  }

  bool empty() const { return low_ > high_; }

  /// From 0 at the low end to 1 at the high end, where zero and infinity go.
  double position(double value) const {
    return value > 0 ? std::clamp((std::log10(value) - low_) / (high_ - low_), 0.0, 1.0) : 0;
  }

  /// A handful of round values: every few decades on a long axis, finer ones on a short one.
  std::vector<double> ticks() const {
    const double span = high_ - low_;
    std::vector<double> digits = {1};
    if (span < 0.5) {
      digits = {1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8};
    } else if (span < 0.9) {
      digits = {1, 1.5, 2, 3, 5, 7};
    } else if (span < 1.7) {
      digits = {1, 2, 5};
    } else if (span < 2.5) {
      digits = {1, 3};
    }
    const int stride = static_cast<int>(span / 4.5) + 1;
    std::vector<double> ticks;
    for (auto decade = static_cast<int>(std::floor(low_)); decade <= high_; ++decade) {
      for (const double digit : digits) {
        const double exponent = decade + std::log10(digit);
        if (decade % stride == 0 && exponent >= low_ && exponent <= high_) {
          ticks.push_back(digit * std::pow(10.0, decade));
        }
      }
    }
    return ticks;
  }

 private:
  static constexpr double kMargin = 0.07;  // decades; enough for a lone value to have a tick

  double low_ = std::numeric_limits<double>::infinity();
  double high_ = -std::numeric_limits<double>::infinity();
};

std::string tick_text(double tick) {
  if (tick >= 1e-3 && tick < 1e5) {
    return fmt::format("{:g}", tick);
  }
  std::string text = fmt::format("{:.1e}", tick);
  return text[2] == '0' ? text.erase(1, 2) : text;
}

/// A long curve is drawn by the largest value of each stretch, so that no spike is lost.
std::string path_of(const Curve& curve, size_t steps, const LogAxis& axis, double floor) {
  const size_t stride = (steps + kMaxPoints - 1) / kMaxPoints;
  std::string path;
  bool pen_down = false;
  for (size_t step = 0; step < curve.values.size(); step += stride) {
    double value = floor;
    bool finite = true;
    for (size_t i = step; i < std::min(step + stride, curve.values.size()); ++i) {
      finite = finite && std::isfinite(curve.values[i]);
      value = std::max(value, curve.values[i]);
    }
    const bool drawn = finite && is_drawable(value);
    if (drawn) {
      const double along =
          static_cast<double>(step) / static_cast<double>(std::max<size_t>(steps, 2) - 1);
      path += fmt::format(
          "{}{:.1f} {:.1f}{}", pen_down ? 'L' : 'M', std::lerp(kPlotLeft, kPlotRight, along),
          std::lerp(kPlotBottom, kPlotTop, axis.position(value)), pen_down ? "" : "h0");
    }
    pen_down = drawn;
  }
  return path;
}

std::string dots_of(const DotRow& row, const LogAxis& axis) {
  std::string html;
  for (size_t series = 0; series < row.dots.size(); ++series) {
    const Interval& dot = row.dots[series];
    if (is_drawable(dot.low) && is_drawable(dot.high)) {
      html += fmt::format(R"(<i class="bar s{}" style="left:{:.1f}%;width:{:.1f}%"></i>)", series,
                          100 * axis.position(dot.low),
                          100 * (axis.position(dot.high) - axis.position(dot.low)));
    }
    if (!std::isnan(dot.value)) {
      html += fmt::format(R"(<i class="dot s{}" style="left:{:.1f}%"></i>)", series,
                          100 * axis.position(dot.value));
    }
  }
  return html;
}

}  // namespace

std::string line_chart(const std::vector<Curve>& curves, const std::string& description,
                       double floor, const char* x_unit) {
  LogAxis axis;
  axis.include(floor);
  size_t steps = 0;
  for (const Curve& curve : curves) {
    steps = std::max(steps, curve.values.size());
    for (const double value : curve.values) {
      axis.include(std::max(value, floor));
    }
  }
  if (axis.empty() || steps == 0) {
    return R"(<p class="quiet">Nothing to draw.</p>)";
  }
  std::string svg = fmt::format(R"(<svg viewBox="0 0 {} {}" role="img" aria-label="{}">)",
                                kChartWidth, kChartHeight, escape_xml(description));
  for (const double tick : axis.ticks()) {
    const double y = std::lerp(kPlotBottom, kPlotTop, axis.position(tick));
    svg += fmt::format(
        R"(<path class="rule" d="M{0} {1:.1f}H{2}"/><text x="{3}" y="{1:.1f}" dy="4" text-anchor="end">{4}</text>)",
        kPlotLeft, y, kPlotRight, kPlotLeft - 4, tick_text(tick));
  }
  svg += fmt::format(
      R"(<text x="{0}" y="{2}">{4} 0</text><text x="{1}" y="{2}" text-anchor="end">{3}</text>)",
      kPlotLeft, kPlotRight, kChartHeight - 6, steps - 1, x_unit);
  for (const Curve& curve : curves) {
    svg += fmt::format(R"(<path class="curve s{}" d="{}"/>)", curve.series,
                       path_of(curve, steps, axis, floor));
  }
  return svg + "</svg>";
}

std::string dot_chart(const std::vector<DotRow>& rows, double mark) {
  LogAxis axis;
  axis.include(mark);
  for (const DotRow& row : rows) {
    for (const Interval& dot : row.dots) {
      for (const double value : {dot.value, dot.low, dot.high}) {
        axis.include(value);
      }
    }
  }
  if (axis.empty() || rows.empty()) {
    return {};
  }
  const std::string line = mark > 0 ? fmt::format(R"(<i class="mark" style="left:{:.1f}%"></i>)",
                                                  100 * axis.position(mark))
                                    : "";
  std::string html = R"(<div class="dots">)";
  for (const DotRow& row : rows) {
    html += fmt::format(
        R"(<span>{}</span><span class="track">{}{}</span><span class="figure">{}</span>)",
        escape_xml(row.label), line, dots_of(row, axis), escape_xml(row.text));
  }
  html += R"(<span></span><span class="axis">)";
  for (const double tick : axis.ticks()) {
    html += fmt::format(R"(<i style="left:{:.1f}%">{}</i>)", 100 * axis.position(tick),
                        tick_text(tick));
  }
  return html + "</span></div>\n";
}

std::string folded_away(const std::string& summary, const std::string& html) {
  return fmt::format("<details><summary>{}</summary>{}</details>", escape_xml(summary), html);
}

std::string legend(const std::vector<std::string>& names) {
  std::string html = R"(<p class="legend">)";
  for (size_t series = 0; series < names.size(); ++series) {
    html += fmt::format(R"(<span><i class="key s{0}"><i class="dot s{0}"></i></i>{1}</span> )",
                        series, escape_xml(names[series]));
  }
  return html + "</p>";
}

}  // namespace lockstep::report
