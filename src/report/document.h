#pragma once

// What a report says to a person, apart from how it is set. The terminal, Markdown and HTML reports
// all set this. Its text is raw: each format escapes it.

#include <optional>
#include <string>
#include <vector>

#include "report/terms.h"

namespace lockstep::report {

struct Column {
  std::string title;  // a terminal breaks it at '\n'
  bool numeric = false;
};

struct TableCell {
  std::string text;
  std::optional<Verdict> verdict = {};  // for colour and a symbol
};

struct Table {
  std::vector<Column> columns;
  std::vector<std::vector<TableCell>> rows;
};

/// Set in this order: title, table, items, caption. Any but the title may be empty.
struct Section {
  std::string title;
  Table table = {};
  std::vector<std::string> items = {};
  std::string caption = {};
};

struct Document {
  std::vector<std::string> subjects;  // which runs were compared
  Section results;                    // a row a model
  std::vector<Section> remarks;       // reasons, notes and warnings
  std::vector<Section> problems;      // what decided a verdict other than a pass
  Section history;                    // the runs that were held to a baseline
  Section speed;
  Section operators;  // too long for a terminal
  Section setup;
  std::string verdict;  // "agree (pass)"
  std::string conclusion;
};

inline bool is_empty(const Section& section) {
  return section.table.rows.empty() && section.items.empty();
}

Document make_document(const Comparison& comparison);

/// Sections as the terminal report sets them, without colour.
std::string terminal_text(const std::vector<Section>& sections);

}  // namespace lockstep::report
