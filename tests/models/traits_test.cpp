// Tolerances follow from what a mixer declares, never from its names.

#include <gtest/gtest.h>

#include "checks/live/agreement.h"
#include "core/mixer_traits.h"
#include "models/mixers.h"

namespace lockstep {
namespace {

/// Of a gradient that is off by 1e-4 throughout.
double error_over_budget(const std::string& name, Gradient gradient) {
  Model model;
  ParameterScope(model, nullptr).with(gradient).constant(name, {2, 4}, 1);
  return checks::pass_errors(model, {{}, {std::vector(8, 1.0001)}}, {{}, {std::vector(8, 1.0)}},
                             checks::kFp32Budget)
      .at(0)
      .error_over_budget;
}

TEST(Traits, AParametersNameDoesNotWidenItsBudget) {
  const double ordinary = error_over_budget("weight", Gradient::kOrdinary);
  EXPECT_GT(ordinary, 1);
  for (const char* name : {"kernel.weight", "nd.q.0.weight", "nd.bias.0", "kernel.inv_dt"}) {
    EXPECT_EQ(error_over_budget(name, Gradient::kOrdinary), ordinary) << name;
  }
  EXPECT_LT(error_over_budget("weight", Gradient::kCancelling), 1);
}

TEST(Traits, TheZooDeclaresWhatTheManualLists) {
  for (const ModelDefinition& row : preset_zoo("small")) {
    EXPECT_TRUE(built_in_mixer_traits().contains(find_mixer(row.mixer).label)) << row.mixer;
    for (const ParameterInfo& info : build_model(row, std::nullopt).parameters) {
      const std::string& name = info.name;
      const bool listed = name.find(".kernel.") != std::string::npos || name.starts_with("nd.q.") ||
                          name.starts_with("nd.k.") || name.starts_with("nd.bias.");
      EXPECT_EQ(info.gradient != Gradient::kOrdinary, listed) << row.name << ' ' << name;
    }
  }
}

TEST(Traits, AUsersLabelBorrowsNothingFromABuiltInOne) {
  EXPECT_TRUE(mixer_traits("ConvAttentionMixer").may_use_cudnn);
  EXPECT_FALSE(mixer_traits("UpstreamS4ConvMixer").start_depends_on_lapack);
}

}  // namespace
}  // namespace lockstep
