#include <fmt/format.h>

#include <map>

#include "core/text.h"
#include "core/version.h"
#include "report/charts.h"
#include "report/document.h"
#include "report/escape.h"
#include "report/figures.h"
#include "report/html_figures.h"
#include "report/html_style.h"
#include "report/reports.h"

namespace lockstep::report {
namespace {

constexpr size_t kGridRowsShown = 48;  // further bad runs are folded away with the healthy ones

std::string_view style_of(Verdict verdict) {
  if (is_pass(verdict)) {
    return "pass";
  }
  return words_of(verdict).exit_code == 1 ? "fail" : "open";
}

std::string_view symbol_of(Verdict verdict) {
  if (is_pass(verdict)) {
    return verdict == Verdict::kIdentical ? "=" : "✓";
  }
  return words_of(verdict).exit_code == 1 ? "✗" : "?";
}

std::string html_table(const Table& table) {
  const auto alignment = [&](size_t column) {
    return table.columns[column].numeric ? R"( class="number")" : "";
  };
  std::string html = R"(<div class="scroll"><table><thead><tr>)";
  for (size_t column = 0; column < table.columns.size(); ++column) {
    html +=
        fmt::format("<th{}>{}</th>", alignment(column), escape_xml(table.columns[column].title));
  }
  html += "</tr></thead><tbody>\n";
  for (const std::vector<TableCell>& row : table.rows) {
    html += "<tr>";
    for (size_t column = 0; column < row.size(); ++column) {
      const auto& [text, verdict] = row[column];
      html += verdict ? fmt::format(R"(<td class="{}">{} {}</td>)", style_of(*verdict),
                                    symbol_of(*verdict), escape_xml(text))
                      : fmt::format("<td{}>{}</td>", alignment(column), escape_xml(text));
    }
    html += "</tr>\n";
  }
  return html + "</tbody></table></div>";
}

std::string html_body_of(const Section& section) {
  std::string html = section.table.rows.empty() ? "" : html_table(section.table);
  std::string items;
  for (const std::string& item : section.items) {
    items += "<li>" + escape_xml(item) + "</li>\n";
  }
  html += items.empty() ? "" : "<ul>" + items + "</ul>";
  return html + (section.caption.empty()
                     ? ""
                     : R"(<p class="quiet">)" + escape_xml(section.caption) + "</p>");
}

std::string html_section(std::string_view title, const std::string& body,
                         std::string_view id = "") {
  return fmt::format("<section{}><h2>{}</h2>{}</section>\n",
                     id.empty() ? "" : fmt::format(R"( id="{}")", id), title, body);
}

std::string html_section(const Section& section, std::string_view id = "") {
  return is_empty(section) ? "" : html_section(section.title, html_body_of(section), id);
}

std::string grid_row(const LoadedRun& run, const RunRow& row) {
  const auto cell_of = [](Verdict verdict, const std::string& reason) {
    const std::string title = is_pass(verdict) ? "" : R"( title=")" + escape_xml(reason) + '"';
    return fmt::format(R"(<td class="{}"{}>{}</td>)", style_of(verdict), title, symbol_of(verdict));
  };
  std::string html = "<tr><th>" + escape_xml(short_place(run)) +
                     (row.topics.contains(Finding::Topic::kSlow) ? " (slow)" : "") +
                     (row.topics.contains(Finding::Topic::kHot) ? " (hot)" : "") + "</th>" +
                     cell_of(row.verdict, row.reason);
  for (const std::optional<Cell>& cell : row.cells) {
    html += cell ? cell_of(cell->verdict, cell->reason) : "<td>·</td>";
  }
  return html + "</tr>\n";
}

/// Runs by items, the worst runs first. No run that a finding names counts as healthy.
std::string fleet_grid(const Comparison& comparison) {
  std::multimap<std::pair<Verdict, bool>, size_t, std::greater<>> order;
  for (size_t run = 0; run < comparison.runs.size(); ++run) {
    const RunRow& row = comparison.rows[run];
    const bool named = !row.topics.empty();
    if (comparison.runs[run].asked || named)
      order.emplace(std::pair(std::max(row.verdict, Verdict::kAgree), named), run);
  }
  std::string shown;
  std::string folded;
  size_t count = 0;
  for (const auto& [gravity, run] : order) {
    const bool show = (!is_pass(gravity.first) || gravity.second) && count < kGridRowsShown;
    count += show ? 1 : 0;
    (show ? shown : folded) += grid_row(comparison.runs[run], comparison.rows[run]);
  }
  std::string header = "<th></th><th><span><b>whole run</b></span></th>";
  for (const ItemColumn& model : comparison.columns) {
    header += "<th><span>" + escape_xml(model.name) + "</span></th>";
  }
  const auto table_of = [&](const std::string& rows) {
    return fmt::format(
        R"(<div class="scroll"><table class="grid"><thead><tr>{}</tr></thead><tbody>{}</tbody></table></div>)",
        header, rows);
  };
  std::string html =
      R"(<p class="quiet">= identical, ✓ agree, ✗ differ or failed, ? not comparable or unreadable, · absent</p>)" +
      (shown.empty() ? "" : table_of(shown));
  if (!folded.empty()) {
    html += folded_away(
        count_of(order.size() - count, count < kGridRowsShown ? "healthy run" : "other run"),
        table_of(folded));
  }
  return html_section(fmt::format("Runs by {}s", comparison.kind->noun), html, "grid");
}

std::string html_speed(const Comparison& comparison, const Section& table) {
  const std::string figure = speed_figure(comparison);
  const std::string details = is_empty(table) ? "" : folded_away("As a table", html_body_of(table));
  return figure.empty() ? "" : html_section(table.title, figure + details, "speed");
}

}  // namespace

std::string html_report(const Comparison& comparison) {
  const Document document = make_document(comparison);
  std::string body =
      fmt::format(R"(<header id="verdict" class="{}"><h1>{} Verdict: {}</h1><p><b>{}</b></p>)",
                  style_of(comparison.verdict), symbol_of(comparison.verdict), document.verdict,
                  document.conclusion);
  for (const std::string& subject : document.subjects) {
    body += "<p>" + escape_xml(subject) + "</p>";
  }
  body += "</header>\n";
  body += html_section(document.actions, "actions") + html_section(document.history, "history");
  if (comparison.layout == Layout::kFleet) {
    body += machine_speed_figure(comparison) + fleet_grid(comparison);
  }
  body += html_section(document.results, "models");
  for (const Section& section : document.remarks) {
    body += html_section(section);
  }
  if (!is_empty(document.sensors)) {
    body += html_section(document.sensors.title,
                         sensor_figures(comparison) + html_body_of(document.sensors), "sensors");
  }
  body += html_speed(comparison, document.speed) + loss_figures(comparison) +
          loss_difference_figures(comparison) + check_figures(comparison) +
          html_section(document.setup, "setup");
  if (!is_empty(document.operators)) {
    body += html_section(document.operators.title,
                         folded_away(count_of(document.operators.table.rows.size(), "operator"),
                                     html_body_of(document.operators)),
                         "operators");
  }
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Lockstep: {}</title>
<style>{}</style>
</head>
<body>
{}<footer>Lockstep {}</footer>
</body>
</html>
)",
                     document.verdict, kHtmlStyle, body, escape_xml(build_record().version));
}

}  // namespace lockstep::report
