#include <algorithm>
#include <numeric>

#include "io/unicode.h"
#include "report/document.h"
#include "report/escape.h"
#include "report/reports.h"

namespace lockstep::report {
namespace {

/// East Asian characters and emoji take two columns. Overestimating the rest does no harm.
size_t columns_of(char32_t c) {
  return (c >= 0x1100 && c <= 0x115F) || (c >= 0x2600 && c != io::kReplacementCharacter) ? 2 : 1;
}

size_t columns_of(std::string_view text) {
  size_t columns = 0;
  for (const char32_t c : io::decode_utf8(text)) {
    columns += columns_of(c);
  }
  return columns;
}

/// Printable lines of at most `width` columns, broken at spaces where there are any.
std::vector<std::string> wrap(std::string_view text, size_t width) {
  std::vector<std::string> lines(1);
  size_t used = 0;
  for (const char32_t c : io::decode_utf8(printable(text))) {
    if (used + columns_of(c) > width) {
      const size_t space = c == ' ' ? std::string::npos : lines.back().rfind(' ');
      const std::string carried = space == std::string::npos ? "" : lines.back().substr(space + 1);
      lines.back().resize(std::min(space, lines.back().size()));
      lines.push_back(carried);
      used = columns_of(carried);
      if (c == ' ') {
        continue;
      }
    }
    io::append_utf8(lines.back(), c);
    used += columns_of(c);
  }
  return lines;
}

class TerminalPage {
 public:
  explicit TerminalPage(bool colour) : colour_(colour) {}

  const std::string& text() const { return text_; }

  void paragraph(const std::string& text, std::string_view lead = "") {
    std::string indent(lead);
    for (const std::string& line : wrap(text, kTerminalColumns - lead.size())) {
      text_ += indent + line + '\n';
      indent.assign(lead.size(), ' ');
    }
  }

  void section(const Section& section) {
    if (is_empty(section)) {
      return;
    }
    text_ += '\n' + styled(section.title, "1") + '\n';
    if (!section.table.rows.empty()) {
      table(section.table);
    }
    for (const std::string& item : section.items) {
      paragraph(item, "- ");
    }
    if (!section.caption.empty()) {
      paragraph(section.caption);
    }
  }

  void last_line(const std::string& line, Verdict verdict) {
    text_ += '\n' + styled(wrap(line, kTerminalColumns).front(), colour_of(verdict)) + '\n';
  }

 private:
  static std::string_view colour_of(Verdict verdict) {
    if (is_pass(verdict)) {
      return "32";
    }
    return words_of(verdict).exit_code == 1 ? "1;31" : "33";
  }

  std::string styled(const std::string& text, std::string_view code) const {
    return colour_ ? std::string("\x1b[").append(code).append("m").append(text).append("\x1b[0m")
                   : text;
  }

  /// To fit, the gaps narrow first. Then the widest columns do, and their cells wrap.
  void table(const Table& table) {
    std::vector<TableCell> upper;  // the two lines of the titles
    std::vector<TableCell> header;
    std::vector<size_t> widths;
    for (const Column& column : table.columns) {
      const size_t split = column.title.find('\n') + 1;  // 0 if there is none
      upper.push_back({column.title.substr(0, std::max<size_t>(split, 1) - 1)});
      header.push_back({column.title.substr(split)});
      widths.push_back(std::max(upper.back().text.size(), header.back().text.size()));
    }
    for (const std::vector<TableCell>& cells : table.rows) {
      for (size_t i = 0; i < cells.size(); ++i) {
        widths[i] = std::clamp(columns_of(printable(cells[i].text)), widths[i], kTerminalColumns);
      }
    }
    const auto too_wide = [&](size_t gap) {
      return std::accumulate(widths.begin(), widths.end(), gap * (widths.size() - 1)) >
             kTerminalColumns;
    };
    const size_t gap = too_wide(2) && widths.size() > 3 ? 1 : 2;
    while (too_wide(gap)) {
      --*std::max_element(widths.begin(), widths.end());
    }
    if (std::ranges::any_of(upper, [](const TableCell& cell) { return !cell.text.empty(); })) {
      row(table.columns, widths, gap, upper);
    }
    row(table.columns, widths, gap, header);
    for (const std::vector<TableCell>& cells : table.rows) {
      row(table.columns, widths, gap, cells);
    }
  }

  void row(const std::vector<Column>& columns, const std::vector<size_t>& widths, size_t gap,
           const std::vector<TableCell>& cells) {
    std::vector<std::vector<std::string>> wrapped;
    size_t height = 0;
    for (size_t i = 0; i < cells.size(); ++i) {
      height = std::max(height, wrapped.emplace_back(wrap(cells[i].text, widths[i])).size());
    }
    for (size_t level = 0; level < height; ++level) {
      std::string line;
      for (size_t i = 0; i < cells.size(); ++i) {
        const std::string part = level < wrapped[i].size() ? wrapped[i][level] : "";
        const std::string padding(widths[i] - std::min(widths[i], columns_of(part)), ' ');
        const std::optional<Verdict> verdict = cells[i].verdict;
        const std::string shown = verdict ? styled(part, colour_of(*verdict)) : part;
        line.append(columns[i].numeric ? padding + shown : shown + padding).append(gap, ' ');
      }
      text_ += line.erase(line.find_last_not_of(' ') + 1) + '\n';
    }
  }

  bool colour_;
  std::string text_;
};

}  // namespace

std::string terminal_text(const std::vector<Section>& sections) {
  TerminalPage page(/*colour=*/false);
  for (const Section& section : sections) {
    page.section(section);
  }
  return page.text();
}

// The eye rests at the bottom of a terminal, so what matters most comes last.
std::string terminal_report(const Comparison& comparison, bool colour) {
  const Document document = make_document(comparison);
  TerminalPage page(colour);
  for (const std::string& subject : document.subjects) {
    page.paragraph(subject);
  }
  page.section(document.results);
  page.section(document.history);
  page.section(document.speed);
  page.section(document.sensors);
  page.section(document.setup);
  for (const Section& section : document.remarks) {
    page.section(section);
  }
  page.section(document.action_lines);
  page.last_line("Verdict: " + document.verdict + ". " + document.conclusion, comparison.verdict);
  return page.text();
}

}  // namespace lockstep::report
