#include "compare/copies.h"

#include <fmt/format.h>

#include "compare/setup.h"

namespace lockstep::compare {
namespace {

std::string resolved_path(const LoadedRun& run) {
  std::error_code ignored;
  const std::filesystem::path resolved =
      std::filesystem::weakly_canonical(run.manifest_file, ignored);
  return resolved.empty() ? run.path : resolved.string();
}

}  // namespace

std::string identity_of(const LoadedRun& run) {
  const RunRecord& record = run.record;
  // Older runs have no `run_id`, nor the Python tool's a start, but no two share all their timings.
  std::string identity = record.run_id.empty() ? record.started : record.run_id;
  if (!run.readable() || (identity.empty() && record.format_version > 0)) {
    return resolved_path(run);
  }
  identity += fmt::format(" {} {} {}", record.rank.value_or(RankRecord{}).rank,
                          record.machine.gpu_uuid, run.fault.has_value());
  for (const auto& [name, value] : setup_of(run)) {
    identity += '\n' + value;
  }
  for (const LoadedModel& model : run.models) {
    identity += fmt::format("\n{} {} {} {} {}", model.record.name, model.record.steps_per_second,
                            model.record.speed ? model.record.speed->median : 0,
                            model.fault.has_value(), bits_of(model));
  }
  return identity;
}

}  // namespace lockstep::compare
