#pragma once

// The figures of an item or a run. The tables, the JSON and the CSV are all made of these, so a key
// of one is a column of the other. A table leaves out a column that is empty in every row.

#include "report/row.h"
#include "report/terms.h"

namespace lockstep::report {

using Fields = std::vector<Field>;

inline Field count_field(const char* key, std::optional<int64_t> count) {
  return count ? Field{key, *count} : Field{key};
}

/// "verdict", "cause" and "at_fault". The last two are null where nothing failed.
Fields verdict_fields(Verdict verdict, std::optional<Culprit> culprit);

/// Which card ran, and when. Each key follows `prefix`.
Fields card_fields(const Manifest& run, const std::string& prefix = "");

/// The keys depend on the comparison's layout alone.
Fields item_fields(const Comparison& comparison, const ItemColumn& column);
Fields run_fields(const Comparison& comparison, size_t run);
Fields ratio_fields(const std::optional<SpeedRatio>& speed);

}  // namespace lockstep::report
