#include "report/document.h"
#include "report/escape.h"
#include "report/reports.h"

namespace lockstep::report {
namespace {

std::string markdown_list(const std::vector<std::string>& items) {
  std::string text;
  for (const std::string& item : items) {
    text += "- " + escape_markdown(item) + '\n';
  }
  return items.empty() ? text : text + '\n';
}

std::string markdown_table(const Table& table) {
  std::string text = "|";
  std::string rule = "|";
  for (const Column& column : table.columns) {
    text += ' ' + escape_markdown(column.title) + " |";
    rule += column.numeric ? "--:|" : "---|";
  }
  text += '\n' + rule + '\n';
  for (const std::vector<TableCell>& row : table.rows) {
    for (const TableCell& cell : row) {
      const char* emphasis = cell.verdict && is_failure(*cell.verdict) ? "**" : "";
      text.append("| ").append(emphasis).append(escape_markdown(cell.text)).append(emphasis) += ' ';
    }
    text += "|\n";
  }
  return text + '\n';
}

std::string markdown_section(const Section& section) {
  if (is_empty(section)) {
    return {};
  }
  return "### " + section.title + "\n\n" +
         (section.table.rows.empty() ? "" : markdown_table(section.table)) +
         markdown_list(section.items) +
         (section.caption.empty() ? "" : escape_markdown(section.caption) + "\n\n");
}

}  // namespace

std::string markdown_report(const Comparison& comparison) {
  const Document document = make_document(comparison);
  std::string text = "## Lockstep: " + document.verdict + "\n\n" + markdown_list(document.subjects);
  text += markdown_section(document.actions);
  text += markdown_section(document.history) + markdown_section(document.results);
  for (const Section& section : document.remarks) {
    text += markdown_section(section);
  }
  return text + markdown_section(document.speed) + markdown_section(document.sensors) +
         markdown_section(document.setup) + markdown_section(document.operators) +
         "**Verdict: " + document.verdict + ".** " + document.conclusion + '\n';
}

}  // namespace lockstep::report
