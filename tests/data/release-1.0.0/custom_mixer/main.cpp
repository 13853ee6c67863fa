// Adds two mixers to the zoo, trains them and checks them against float64: custom_mixer OUT_DIR

#include <lockstep/mixer.h>
#include <lockstep/run.h>
#include <lockstep/tensor_ops.h>

#include <iostream>

namespace {

using namespace lockstep;

/// A gated convolution: out(conv(u)·silu(z)), where (u, z) = in(x).
Mixer make_gated_convolution(const ParameterScope& scope, const ModelDefinition& sizes,
                             int /*sweep*/) {
  const int width = sizes.width;
  const Affine in = scope.linear("in", width, 2 * width);
  const Affine filter = scope.convolution("conv", 1, width, /*taps=*/4);
  const Affine out = scope.linear("out", width, width);
  return [=](Value x) {
    const std::vector<Value> parts = split(linear(x, in), {width, width});
    return linear(gate(convolve_depthwise(parts[0], filter), Activation::kSilu, parts[1]), out);
  };
}

/// A running sum, which lockstep/ops.h lacks, so this one trains on the reference path.
Mixer make_running_sum(const ParameterScope& scope, const ModelDefinition& sizes, int /*sweep*/) {
  const Affine out = scope.linear("out", sizes.width, sizes.width);
  return [=](Value x) { return linear(value_of(tensor_of(x).cumsum(1), x), out); };
}

class Printer : public RunObserver {
 public:
  void on_notice(const std::string& text) override { std::cerr << text << '\n'; }

  void on_model(const ModelRecord& model) override {
    if (!model.error.empty()) {
      std::cout << model.name << " failed: " << model.error << '\n';
      return;
    }
    std::cout << model.name << ": loss " << model.losses.front() << " to " << model.losses.back()
              << " on the " << model.path << " path, " << model.verification->checks.size()
              << " checks passed\n";
  }
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "Usage: custom_mixer OUT_DIR\n";
    return 2;
  }
  try {
    register_mixer("gated_conv", "GatedConvMixer", make_gated_convolution);
    register_mixer("running_sum", "RunningSumMixer", make_running_sum);
    RunSettings settings;
    settings.out = argv[1];
    settings.models = {
        {.name = "gated_conv_2d", .mixer = "gated_conv", .lattice = Lattice({6, 8})},
        {.name = "running_sum_2d", .mixer = "running_sum", .lattice = Lattice({6, 8})}};
    Printer printer;
    return run_zoo(settings, printer).passed() ? 0 : 1;
  } catch (const Error& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
