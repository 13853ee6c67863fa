#pragma once

#include "kernels/cpu/instruction_set.h"
#include "kernels/runner.h"

namespace lockstep::kernels::cpu {

std::shared_ptr<Runner> make_runner(int threads,
                                    const InstructionSet& set = chosen_instruction_set());

}  // namespace lockstep::kernels::cpu
