#pragma once

namespace lockstep::testing {

/// The path of the library that tests/device/mock/nvml.cpp builds.
const char* mock_nvml();

}  // namespace lockstep::testing
