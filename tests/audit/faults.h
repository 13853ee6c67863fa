#pragma once

// Faults of the kinds that have been reported against real backends.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "lockstep/training.h"
#include "verify/faulty_operator.h"

namespace lockstep::audit {

/// Changes one of a healthy call's results, in place.
checks::Fault spoil_result(size_t index,
                           const std::function<void(const at::Tensor&, int call)>& spoil);

checks::Fault one_nan(int in_call);

struct KnownFault {
  std::string name;
  std::function<std::shared_ptr<void>()> plant;  // it acts for as long as the result lives
  std::string model;                             // a row of the zoo that meets it
  std::string op, place;                         // patterns for what the first finding must name
  std::vector<Precision> precisions = {Precision::kFp32, Precision::kBf16, Precision::kFp16};
  int batch = 4;
};

const std::vector<KnownFault>& known_faults();

/// Throws if there is no such fault.
std::shared_ptr<void> plant(const std::string& name);

}  // namespace lockstep::audit
