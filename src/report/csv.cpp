#include <algorithm>

#include "report/fields.h"
#include "report/reports.h"

namespace lockstep::report {

std::string csv_report(const Comparison& comparison) {
  const bool fleet = comparison.layout == Layout::kFleet;
  // An unfinished run or a missing rank has no row, and the table must not look like a pass.
  const auto line_of = [&](std::vector<Field> fields, bool header) {
    fields.insert(std::ranges::find(fields, "cause", &Field::key),
                  {"overall_verdict", words_of(comparison.verdict).name});
    for (size_t run = 0; !fleet && run < comparison.runs.size(); ++run) {
      const char* side = run == 0 ? "left_" : "right_";
      const std::string prefix = comparison.layout == Layout::kPair ? side : "";
      fields.push_back({prefix + "host", comparison.runs[run].manifest.machine.host});
      std::ranges::copy(card_fields(comparison.runs[run].manifest, prefix),
                        std::back_inserter(fields));
    }
    return csv_line(fields, header);
  };
  std::string text = line_of(fleet ? run_fields(comparison, 0) : item_fields(comparison, {}), true);
  for (size_t row = 0; row < (fleet ? comparison.runs.size() : comparison.columns.size()); ++row) {
    text += line_of(
        fleet ? run_fields(comparison, row) : item_fields(comparison, comparison.columns[row]),
        false);
  }
  return text;
}

}  // namespace lockstep::report
