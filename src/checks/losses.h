#pragma once

#include "checks/ruling.h"

namespace lockstep::checks {

/// Judges two healthy, comparable results whose bits need not be equal, by the first loss and a
/// wide band on the late ones. `both_checked` widens the band: the losses then only have to show
/// that the training loop did not go wrong around passes that are known to be right.
Ruling rule_on_losses(const Subject& left, const Subject& right, bool both_checked);

bool first_losses_agree(const Subject& left, const Subject& right);
bool late_losses_agree(const Subject& left, const Subject& right);

}  // namespace lockstep::checks
