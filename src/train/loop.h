#pragma once

#include <vector>

#include "engine/stepper.h"
#include "train/trainee.h"

namespace lockstep::training {

/// Takes the steps, alone or with other ranks, and records their losses and time. It stops early at
/// a loss that is not finite. Returns samples of the seconds a step. No time includes the ranks'
/// checks.
std::vector<double> take_steps(Trainee& t, engine::Stepper& stepper);

}  // namespace lockstep::training
