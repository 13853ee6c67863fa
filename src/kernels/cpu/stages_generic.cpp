#include "kernels/cpu/four_lanes.h"
#include "kernels/cpu/team.h"

namespace lockstep::kernels::cpu {
namespace {

struct Generic : FourLanes<Generic> {};

}  // namespace

constinit const InstructionSet kBaseline = compile_for<Generic>("baseline");

}  // namespace lockstep::kernels::cpu
