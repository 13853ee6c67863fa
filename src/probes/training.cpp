// The zoo on the fused path, with each loss held to its known answer. A model trains for as many of
// its steps as the time allows.

#include <fmt/format.h>

#include <algorithm>
#include <climits>

#include "checks/bits.h"
#include "checks/known_answers.h"
#include "device/multiprocessors.h"
#include "engine/path_choice.h"
#include "engine/stepper.h"
#include "lockstep/error.h"
#include "probes/probe.h"
#include "train/checks.h"

namespace lockstep::probes {
namespace {

// The second loss follows an update, and the third a step of the optimizer's moments.
constexpr int kLeastSteps = 3;

/// The small models would leave most of a GPU idle.
const char* size_for(const Round& round) {
  return round.device.id().is_cpu() ? "small" : "medium";
}

std::vector<double> known_losses(const ModelDefinition& definition,
                                 const TrainingSettings& settings) {
  Item item = {definition.name};
  Training& trained = item.training.emplace();
  trained.definition = definition_json(definition);
  trained.path = "fused";
  trained.weights_from = "seed";
  const auto answer = checks::known_answer({training::known_answer_request(settings), item});
  if (!answer) throw Error("there is no known answer for " + item.name);
  return answer->losses;
}

/// Trains until the round's clock shows `until`. Returns the work and time of one step.
Timing check_model(Round& round, const ModelDefinition& definition, double until) {
  const TrainingSettings settings = {.kernels = Kernels::kFused};
  const std::vector<double> known = known_losses(definition, settings);
  Model model = build_model(definition, settings.seed);
  convert_for_lengths(model, settings.t_len);
  // Each round gives a tile of work to another core or multiprocessor.
  round.device.runner()->rotate_tiles(round.draw(0, INT_MAX));
  const auto engine = engine::choose_path(model, settings, round.device).engine;
  engine::Stepper stepper(*engine, round.device, model.values,
                          {settings.batch, settings.t_len, definition.lattice}, settings);

  const Stopwatch clock;
  do {
    const int last = std::min(stepper.steps_done() + kLeastSteps, settings.steps);
    while (stepper.steps_done() < last) stepper.advance(1);  // more could wrap the ring of batches
    round.device.synchronize();
  } while (stepper.steps_done() < settings.steps && round.clock.seconds() < until);
  const double seconds = clock.seconds() / stepper.steps_done();

  const std::vector<float> losses = engine->losses(stepper.steps_done());
  if (const auto wrong = checks::first_loss_difference({losses.begin(), losses.end()}, known)) {
    throw WrongResult(fmt::format("the {} {} differs from the known answer {}", size_for(round),
                                  definition.name, wrong->text));
  }
  round.checked += std::ssize(losses);
  round.steps += std::ssize(losses);
  return {3e-12 * engine->forward_flops(), seconds};  // backward counts twice
}

void check_training(Round& round) {
  if (round.device.runner() == nullptr) {
    // A build that has the CUDA kernels should be able to run them.
    if (multiprocessors_of(round.device.id())) throw Error(round.device.no_runner_reason());
    throw Unsupported(round.device.no_runner_reason());
  }
  const std::vector<ModelDefinition> zoo = preset_zoo(size_for(round));
  Timing step_of_each;
  for (size_t i = 0; i < zoo.size(); ++i) {
    const double now = round.clock.seconds();
    const Timing step = check_model(
        round, zoo[i], now + (round.seconds - now) / static_cast<double>(zoo.size() - i));
    step_of_each.work += step.work;
    step_of_each.seconds += step.seconds;
  }
  round.timings = {step_of_each};
  round.coverage = fmt::format("the {} {} models", zoo.size(), size_for(round));
}

}  // namespace

std::vector<Probe> training_probes() {
  return {{"training", "known answers", "TFLOP/s", true, 2, check_training}};
}

}  // namespace lockstep::probes
