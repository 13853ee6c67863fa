#pragma once

// LibTorch's allocators tell of a lack of memory only in the text of their errors.

#include <string>

#include "lockstep/results.h"

namespace lockstep::run {

inline bool ran_out_of_host_memory(const ModelRecord& model) {
  return model.error.find("out of host memory") != std::string::npos ||
         model.error.find("can't allocate memory") != std::string::npos;
}

inline bool ran_out_of_memory(const ModelRecord& model) {
  return ran_out_of_host_memory(model) || model.error.find("out of memory") != std::string::npos;
}

}  // namespace lockstep::run
