#include "support/mock_nvml.h"

namespace lockstep::testing {

const char* mock_nvml() {
  return LOCKSTEP_MOCK_NVML;
}

}  // namespace lockstep::testing
