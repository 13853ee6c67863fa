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
  std::vector<std::string> subjects;  // when, and which runs
  Section actions;                    // what to do, as a table
  Section action_lines;               // the same, for a terminal
  Section results;                    // a row an item
  std::vector<Section> remarks;       // evidence, notes and warnings
  Section history;                    // the runs that were held to a baseline
  Section speed;
  Section sensors;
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
