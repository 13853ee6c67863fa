// Usage: float64_pass ZOO.json WEIGHTS.pt OUT.pt. Writes a batch of the zoo's first row, which is a
// Llama, with our float64 loss and gradients at those weights.

#include <iostream>

#include "checkpoint/checkpoint.h"
#include "checks/live/agreement.h"
#include "engine/batches.h"

namespace lockstep {
namespace {

TensorDict float64_pass(const ModelDefinition& row, const Weights& weights) {
  const Llama llama = row.llama.value_or(Llama{});
  Model model = build_model(row, std::nullopt);
  load_weights(model, weights, llama.t_len);
  const Grid grid = model.grid(llama.batch, llama.t_len);
  const auto engine = engine::make_float64_engine(model, {grid, engine::Objective::kCheck});
  const std::vector<float> slot = engine::repeated_batch(grid, 1, 1);
  engine->restart(model.values);
  engine->feed(0, slot);
  const checks::PassResult pass = checks::run_pass(*engine);

  const auto tokens = slot.begin() + int64_t{2} * grid.rows();
  TensorDict out = {
      {"tokens", {2, grid.batch, grid.t_len}, std::vector<int64_t>(slot.begin(), tokens)},
      {"losses", {grid.rows()}, pass.forward.back().values}};
  for (size_t i = 0; i < model.parameters.size(); ++i) {
    out.push_back({model.parameters[i].name, model.parameters[i].shape, pass.gradients[i]});
  }
  return out;
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) try {
  using namespace lockstep;
  if (argc != 4) throw Error("usage: float64_pass ZOO.json WEIGHTS.pt OUT.pt");
  checkpoint::write_tensors(
      argv[3], float64_pass(read_zoo(argv[1]).at(0), checkpoint::read_weights(argv[2])));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
