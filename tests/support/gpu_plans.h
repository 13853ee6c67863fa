#pragma once

// A GPU's ways to cut the work, forced on any runner and any shape, so that a CPU tests them too.

#include <string>
#include <vector>

#include "support/forwarding_runner.h"

namespace lockstep::cases {

class Replanned final : public ForwardingRunner {
 public:
  struct Plan {
    std::string name;
    int teams;
    int wide_from;
    int64_t most_partial_sums;
  };

  Replanned(std::shared_ptr<kernels::Runner> inner, Plan plan)
      : ForwardingRunner(std::move(inner)), plan_(std::move(plan)) {}

  const std::string& name() const { return plan_.name; }

  kernels::Tiling tiling() const override {
    kernels::Tiling tiling = ForwardingRunner::tiling();
    tiling.whole_chunks = false;
    tiling.teams = plan_.teams;
    tiling.local_floats = 4096;  // few enough that many buffers spill to the arena
    tiling.wide_from = plan_.wide_from;
    tiling.most_partial_sums = plan_.most_partial_sums;
    return tiling;
  }

 private:
  Plan plan_;
};

inline std::vector<std::shared_ptr<Replanned>> gpu_plans(
    const std::shared_ptr<kernels::Runner>& inner) {
  std::vector<std::shared_ptr<Replanned>> all;
  for (const Replanned::Plan& plan :
       {Replanned::Plan{"the narrow plan", 264, INT_MAX, INT_MAX},
        {"the wide plan", 264, 0, INT_MAX},
        {"the wide plan, with large tiles and the chunks in turn", 1, 0, 0}}) {
    all.push_back(std::make_shared<Replanned>(inner, plan));
  }
  return all;
}

}  // namespace lockstep::cases
