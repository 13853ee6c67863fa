#include "device/determinism.h"

#include <ATen/Context.h>

#include "device/device.h"

namespace lockstep {

Determinism::Determinism(const Device& device)
    : was_on_(at::globalContext().deterministicAlgorithms()),
      only_warned_(at::globalContext().deterministicAlgorithmsWarnOnly()),
      filled_memory_(at::globalContext().deterministicFillUninitializedMemory()) {
  // CUDA's attention repeats only in the strict mode. MPS and XPU lack some deterministic
  // operators, which that mode would refuse to run.
  at::globalContext().setDeterministicAlgorithms(true, /*warn_only=*/!device.id().is_cuda());
  at::globalContext().setDeterministicFillUninitializedMemory(false);
}

Determinism::~Determinism() {
  at::globalContext().setDeterministicAlgorithms(was_on_, only_warned_);
  at::globalContext().setDeterministicFillUninitializedMemory(filled_memory_);
}

}  // namespace lockstep
