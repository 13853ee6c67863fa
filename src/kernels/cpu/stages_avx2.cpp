#include "kernels/cpu/eight_lanes.h"
#include "kernels/cpu/team.h"

namespace lockstep::kernels::cpu {
namespace {

struct Avx2 : EightLanes<Avx2> {
  using Eight = Avx2;
};

}  // namespace

constinit const InstructionSet kAvx2 = compile_for<Avx2>("avx2");

}  // namespace lockstep::kernels::cpu
