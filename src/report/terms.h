#pragma once

// The types of `compare` in which every report is written.

#include "compare/comparison.h"

namespace lockstep::report {

using compare::Cell;
using compare::Comparison;
using compare::Finding;
using compare::Interval;
using compare::ItemColumn;
using compare::Layout;
using compare::LoadedRun;
using compare::RunRow;
using compare::SpeedRatio;

}  // namespace lockstep::report
