#include "kernels/cpu/instruction_set.h"

#include <cstdlib>
#include <string_view>

namespace lockstep::kernels::cpu {

std::vector<const InstructionSet*> usable_instruction_sets() {
  std::vector<const InstructionSet*> sets{&kBaseline};
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) sets.push_back(&kAvx2);
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) {
    sets.push_back(&kAvx512);
  }
#elif defined(__aarch64__)
  sets.push_back(&kNeon);
#endif
  return sets;
}

const InstructionSet& chosen_instruction_set() {
  static const InstructionSet* const chosen = [] {
    const char* variable = std::getenv("ATEN_CPU_CAPABILITY");
    const std::string_view wanted = variable == nullptr ? "" : variable;
    if (wanted == "default") return &kBaseline;
    const auto sets = usable_instruction_sets();
    for (const InstructionSet* set : sets) {
      if (wanted == set->name) return set;
    }
    return sets.back();
  }();
  return *chosen;
}

}  // namespace lockstep::kernels::cpu
