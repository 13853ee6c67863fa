#include "results/failures.h"

#include <algorithm>
#include <cmath>

namespace lockstep {
namespace results {

bool has_failed(const ModelRecord& model) {
  return !model.error.empty() || is_wrong_result(model);
}

bool is_bystander(const RunRecord& run, const ModelRecord& model) {
  return model.rank_fault && run.rank && !is_wrong_result(model) &&
         std::ranges::count(model.rank_fault->ranks, run.rank->rank) == 0;
}

std::vector<EarlierFailure> inherited_failures(const RunRecord& earlier,
                                               const MachineRecord& machine) {
  std::vector<EarlierFailure> failures = earlier.earlier_failures;
  const auto add = [&](const char* cause, const std::string& model, const std::string& error) {
    failures.push_back({earlier.machine.host, earlier.machine.gpu_uuid, earlier.run_id,
                        earlier.started, cause, model, error});
  };
  for (const ModelRecord& model : earlier.models) {
    if (!has_failed(model) || is_bystander(earlier, model)) continue;
    add(is_wrong_result(model) ? "wrong result" : "unfinished", model.name, model.error);
  }
  if (earlier.stop && earlier.stop->cause != "signal" && earlier.stop->cause != "lost_rank") {
    add(earlier.stop->cause == "timeout" ? "hung" : "unfinished", "", earlier.stop->message);
  }
  std::erase_if(failures, [&](const EarlierFailure& failure) {
    if (!failure.gpu_uuid.empty()) return failure.gpu_uuid == machine.gpu_uuid;
    return failure.host == machine.host || failure.host.empty();  // the Python tool names no host
  });
  return failures;
}

}  // namespace results

bool is_wrong_result(const ModelRecord& model) {
  return model.wrong_result || (model.verification && !model.verification->passed) ||
         model.error.starts_with("burn-in pass") ||
         std::ranges::any_of(model.losses, [](double loss) { return !std::isfinite(loss); });
}

}  // namespace lockstep
