#pragma once

// Steps of the reference path under the operator audit. See docs/audit.md.

#include <map>

#include "engine/engine.h"

namespace lockstep::checks {

struct AuditedSteps {
  AuditRecord record;
  std::map<std::string, std::string> reproducers;
};

/// Audits the first `settings.audit_steps` steps from `starting`, at the run's own sizes and
/// precision. With the optimizer's `trained` state, it audits one more from the model's weights.
/// `now_and_then` may throw to stop it.
AuditedSteps audit_steps(const Model& model, const Values& starting,
                         const std::optional<engine::OptimizerState>& trained,
                         const TrainingSettings& settings, const Device& device,
                         const std::function<void()>& now_and_then);

}  // namespace lockstep::checks
