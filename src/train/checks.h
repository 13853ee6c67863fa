#pragma once

// What a training is held to. Each check fails the trainee if it finds a wrong number.

#include "engine/stepper.h"
#include "train/trainee.h"

namespace lockstep::training {

/// The part of a run's record that chooses a known answer.
Manifest known_answer_request(const TrainingSettings& settings);

void hold_to_known_answer(Trainee& t);

/// For a fused training, which took `bytes` of memory. Does nothing if it has a known answer.
void hold_to_second_processor(Trainee& t, engine::Stepper& stepper, int64_t bytes);

/// Records the trained model's output on one new sample.
void probe(Trainee& t);

/// Audits LibTorch's operators, and holds whole passes of both paths to float64.
void hold_to_float64(Trainee& t);

}  // namespace lockstep::training
