#include "compare/loaded_run.h"

#include <cmath>
#include <ctime>
#include <utility>

#include "checks/standing.h"
#include "checks/suspects.h"

namespace lockstep::compare {
namespace {

std::optional<double> start_of(const Manifest& run) {
  if (std::isfinite(run.started_unix)) return run.started_unix;
  std::tm time = {};
  if (::strptime(run.started.c_str(), "%Y-%m-%dT%H:%M:%S", &time) == nullptr) return std::nullopt;
  return static_cast<double>(::timegm(&time));
}

}  // namespace

std::string LoadedRun::card() const {
  const MachineRecord& machine = manifest.machine;
  return machine.gpu_uuid.empty() ? machine.host + ' ' + manifest.device : machine.gpu_uuid;
}

int64_t LoadedRun::ranks_together() const {
  return manifest.data_parallel && manifest.rank ? manifest.rank->world_size : 1;
}

std::string LoadedRun::training_id() const {
  return manifest.data_parallel ? manifest.data_parallel->id : "";
}

LoadedRun examine_run(std::string path, Manifest manifest) {
  LoadedRun run;
  run.path = std::move(path);
  run.failures = checks::failures_of(manifest);
  run.started = start_of(manifest);
  if (manifest.diagnosis) run.sensors = summarize_sensors(*manifest.diagnosis);
  for (Item& item : manifest.items) {
    for (Check& check : item.checks) {
      auto* audit = std::get_if<AuditRecord>(&check.details);
      if (audit == nullptr) continue;
      for (const OperatorRecord& audited : std::exchange(audit->operators, {})) {
        checks::merge_audit(run.operators[audited.name], audited);
      }
    }
  }
  for (const std::string& name : manifest.requested) {
    if (manifest.find(name) != nullptr) continue;
    manifest.items.push_back(
        {name, Failure{Verdict::kMissing, Culprit::kRequest, "it was requested but is missing"}});
  }
  run.manifest = std::move(manifest);
  return run;
}

std::optional<int64_t> launches_between(const LoadedRun& a, const LoadedRun& b) {
  const auto& first = a.manifest.launch;
  const auto& second = b.manifest.launch;
  if (!first || !second || first->series != second->series) {
    return std::nullopt;
  }
  return first->number - second->number;
}

std::vector<Group> trainings_among(const std::vector<LoadedRun>& runs, const Group& members) {
  return group_by(members, [&](size_t run) {
    return runs[run].training_id().empty() ? std::to_string(run) : "id " + runs[run].training_id();
  });
}

}  // namespace lockstep::compare
