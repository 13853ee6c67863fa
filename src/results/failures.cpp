#include <algorithm>
#include <cmath>

#include "lockstep/results.h"

namespace lockstep {

bool is_wrong_result(const ModelRecord& model) {
  return model.wrong_result || (model.verification && !model.verification->passed) ||
         model.error.starts_with("burn-in pass") ||
         std::ranges::any_of(model.losses, [](double loss) { return !std::isfinite(loss); });
}

}  // namespace lockstep
