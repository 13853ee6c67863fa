#pragma once

// The types of `compare` in which every report is written.

#include "compare/comparison.h"

namespace lockstep::report {

using compare::Cause;
using compare::Cell;
using compare::Comparison;
using compare::Finding;
using compare::Interval;
using compare::JudgedRun;
using compare::Judgement;
using compare::LoadedModel;
using compare::LoadedRun;
using compare::Mode;
using compare::ModelOutcome;
using compare::SpeedRatio;
using compare::Verdict;

}  // namespace lockstep::report
