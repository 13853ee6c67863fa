#pragma once

#include "checks/live/audited_steps.h"
#include "verify/checks.h"

namespace lockstep::audit {

/// A model that has trained, on the fused path where there is one, and whose steps can be audited.
class TrainedModel {
 public:
  TrainedModel(const ModelDefinition& row, const TrainingSettings& settings, Device& device);

  checks::AuditedSteps audit(Precision precision, int batch) const;
  checks::AuditedSteps audit(Precision precision) const {
    return audit(precision, settings_.batch);
  }

 private:
  TrainingSettings settings_;
  Device& device_;
  Model model_;
  Values starting_;
  engine::OptimizerState state_;
};

inline const char* name_of(Precision precision) {
  return precision == Precision::kFp32 ? "fp32" : precision == Precision::kBf16 ? "bf16" : "fp16";
}

}  // namespace lockstep::audit
