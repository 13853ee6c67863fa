#pragma once

#include <cstdlib>

#include "device/device.h"

namespace lockstep::cases {

/// The device that `LOCKSTEP_TEST_DEVICE` names, or the CPU. It is opened for each
/// test, since its settings are the whole process's and another test may have changed them.
inline std::shared_ptr<Device> open_test_device(Tf32 tf32 = Tf32::kOff) {
  const char* name = std::getenv("LOCKSTEP_TEST_DEVICE");
  // One thread: on a busy machine, threads that wait for each other make small work very slow.
  return open_device({name == nullptr || *name == '\0' ? "cpu" : name, 1, tf32});
}

}  // namespace lockstep::cases
