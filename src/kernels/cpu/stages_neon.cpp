#include <arm_neon.h>

#include "kernels/cpu/four_lanes.h"
#include "kernels/cpu/team.h"

namespace lockstep::kernels::cpu {
namespace {

struct Neon : FourLanes<Neon> {
  static Native fma(Native a, Native b, Native c) { return vfmaq_f32(c, a, b); }
  static Native sqrt(Native x) { return vsqrtq_f32(x); }
};

}  // namespace

constinit const InstructionSet kNeon = compile_for<Neon>("neon");

}  // namespace lockstep::kernels::cpu
