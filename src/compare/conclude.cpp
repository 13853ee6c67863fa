#include <fmt/format.h>

#include <algorithm>

#include "compare/places.h"
#include "compare/stages.h"
#include "core/text.h"

namespace lockstep::compare {
namespace {

/// Items that fail for one reason are named together. Those that an unfinished run never reached
/// are not, so that the ranks of a dead node read alike.
void list_failed_cells(Comparison& comparison, size_t run) {
  const std::vector<std::optional<Cell>>& cells = comparison.rows[run].cells;
  const Group failed = indices_where(cells.size(), [&](size_t column) {
    return cells[column] && cells[column]->blamed &&
           (cells[column]->verdict != Verdict::kMissing || comparison.runs[run].failures.empty());
  });
  for (const Group& alike :
       group_by(failed, [&](size_t column) { return cells[column]->reason; })) {
    const Cell& cell = *cells[alike[0]];
    Finding finding = {.what = {cell.verdict, *cell.blamed, cell.reason},
                       .run = run,
                       .topic = Finding::Topic::kCells};
    for (const size_t column : alike) finding.items.push_back(comparison.columns[column].name);
    const auto* probe = comparison.runs[run].find(finding.items[0])->details<ProbeRecord>();
    if (probe != nullptr && !probe->command.empty())
      finding.advice = "To repeat it: " + probe->command;
    comparison.findings.push_back(std::move(finding));
  }
}

/// Who is with whom, for a fleet that has no majority to measure against.
std::string bit_groups_text(const Comparison& comparison) {
  const Group fused = indices_where(comparison.rows.size(), [&](size_t run) {
    return comparison.rows[run].bit_group.has_value();
  });
  std::vector<std::string> groups;
  for (const Group& group : group_by(fused, [&](size_t run) {
         return std::to_string(comparison.rows[run].bit_group.value_or(0));
       })) {
    groups.push_back(count_of(group.size(), "run") + ": " + places_of(comparison.runs, group));
  }
  return groups.size() > 1 ? "Equal bits in " + join(groups, ". ", 20) : "";
}

/// Items in which runs disagree, and none stands out.
void list_disputes(Comparison& comparison) {
  std::vector<std::optional<Cell>> disputes(comparison.columns.size());
  for (const RunRow& row : comparison.rows) {
    for (size_t column = 0; column < disputes.size(); ++column) {
      const std::optional<Cell>& cell = row.cells[column];
      if (!cell || cell->blamed || cell->left_out || !is_failure(cell->verdict)) continue;
      if (!disputes[column] || disputes[column]->verdict < cell->verdict) disputes[column] = cell;
    }
  }
  const Group disputed =
      indices_where(disputes.size(), [&](size_t column) { return disputes[column].has_value(); });
  for (const Group& alike :
       group_by(disputed, [&](size_t column) { return disputes[column]->reason; })) {
    const Cell& cell = *disputes[alike[0]];
    Finding finding = {.what = {cell.verdict, Culprit::kRequest, cell.reason},
                       .topic = Finding::Topic::kCells};
    for (const size_t column : alike) finding.items.push_back(comparison.columns[column].name);
    if (cell.verdict == Verdict::kWrongResult) {
      finding.what.culprit = Culprit::kUnknown;
      finding.figure = bit_groups_text(comparison);
      finding.advice = "There is no majority. Add a run from a machine that you trust.";
    }
    comparison.findings.push_back(std::move(finding));
  }
}

}  // namespace

void list_failures(Comparison& comparison) {
  for (size_t run = 0; run < comparison.runs.size(); ++run) {
    for (const Failure& failure : comparison.runs[run].failures)
      comparison.findings.push_back({failure, run});
    list_failed_cells(comparison, run);
  }
  list_disputes(comparison);
}

void conclude(Comparison& comparison) {
  using Gravity = std::pair<Verdict, std::optional<Culprit>>;
  std::vector<std::optional<Gravity>> of_runs(comparison.rows.size());
  std::vector<std::vector<std::string>> reasons(comparison.rows.size());
  std::optional<Gravity> of_all;
  for (const Finding& finding : comparison.findings) {
    if (finding.run) comparison.rows[*finding.run].topics.insert(finding.topic);
    if (!is_failure(finding.what.verdict)) continue;
    const std::optional<Gravity> gravity = finding.what.gravity();
    of_all = std::max(of_all, gravity);
    if (!finding.run) continue;
    of_runs[*finding.run] = std::max(of_runs[*finding.run], gravity);
    reasons[*finding.run].push_back(text_of(finding));
    comparison.rows[*finding.run].outlier |= finding.what.culprit != Culprit::kAnotherRank;
  }
  for (size_t run = comparison.rows.size(); run-- > 0;) {
    RunRow& row = comparison.rows[run];
    for (const std::optional<Cell>& cell : row.cells) {
      if (!cell || cell->left_out || cell->blamed ||
          (of_runs[run] && of_runs[run]->first >= cell->verdict))
        continue;
      of_runs[run] = {cell->verdict, std::nullopt};
      row.reason = cell->reason;
    }
    if (!reasons[run].empty()) row.reason = join(reasons[run], "; ", 4);
    // Nothing passes on no evidence.
    std::tie(row.verdict, row.culprit) =
        of_runs[run].value_or(Gravity{Verdict::kNotComparable, {}});
    if (!comparison.runs[run].asked) continue;
    of_all = std::max(of_all, std::optional(Gravity{row.verdict, row.culprit}));
    if (row.outlier && comparison.has_baseline() && !comparison.runs[run].trusted)
      comparison.first_bad = run;
  }
  std::tie(comparison.verdict, comparison.culprit) =
      of_all.value_or(Gravity{Verdict::kNotComparable, {}});
}

std::string text_of(const Finding& finding) {
  if (finding.items.empty()) return finding.what.message;
  const std::string items = join(finding.items, ", ", 4);
  return finding.topic == Finding::Topic::kCells ? items + ": " + finding.what.message
                                                 : finding.what.message + ": " + items;
}

}  // namespace lockstep::compare
