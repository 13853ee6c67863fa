// Loaded into any program that uses LibTorch, it plants the fault that LOCKSTEP_FAULT names.

#include <cstdlib>

#include "audit/faults.h"

namespace {

const std::shared_ptr<void> planted = lockstep::audit::plant(std::getenv("LOCKSTEP_FAULT"));

}  // namespace
