// The zoo and the Llama on the fused path, with each loss held to its known answer. A model trains
// for as many of its steps as the time allows.

#include <fmt/format.h>

#include <algorithm>
#include <climits>
#include <cmath>

#include "checks/bits.h"
#include "checks/known_answers.h"
#include "device/multiprocessors.h"
#include "device/published_peak.h"
#include "engine/path_choice.h"
#include "engine/stepper.h"
#include "host/limits.h"
#include "lockstep/error.h"
#include "probes/room.h"
#include "train/checks.h"

namespace lockstep::probes {
namespace {

// The second loss follows an update, and the third a step of the optimizer's moments.
constexpr int kLeastSteps = 3;

/// A model of a preset, with its starting weights.
struct Preset {
  Preset(std::string preset_size, ModelDefinition row)
      : size(std::move(preset_size)),
        definition(std::move(row)),
        settings(usual_settings(definition)),
        model(build_model(definition, settings.seed)) {
    settings.kernels = Kernels::kFused;
    convert_for_lengths(model, settings.t_len);
  }

  std::string size;
  ModelDefinition definition;
  TrainingSettings settings;
  Model model;
};

void require_kernels(const Device& device, Precision precision) {
  const std::string lack = engine::lack_of_kernels(precision, device);
  if (lack.empty()) return;
  // A build that has the CUDA kernels should be able to run them.
  if (device.runner() == nullptr && multiprocessors_of(device.id())) throw Error(lack);
  throw Unsupported(lack);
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

/// Trains until the round's clock shows `until`. Returns the TFLOP and the time of one step.
Timing check_model(Round& round, const Preset& preset, double until) {
  const auto& [size, definition, settings, model] = preset;
  const std::vector<double> known = known_losses(definition, settings);
  // Each round gives a tile of work to another core or multiprocessor.
  round.device.runner()->rotate_tiles(round.draw(0, INT_MAX));
  const auto engine = engine::choose_path(model, settings, round.device).engine;
  engine::Stepper stepper(*engine, round.device, model.values,
                          model.grid(settings.batch, settings.t_len), settings);

  const Stopwatch clock;
  do {
    const int last = std::min(stepper.steps_done() + kLeastSteps, settings.steps);
    while (stepper.steps_done() < last) stepper.advance(1);  // more could wrap the ring of batches
    round.device.synchronize();
  } while (stepper.steps_done() < settings.steps && round.clock.seconds() < until);
  const double seconds = clock.seconds() / stepper.steps_done();

  const std::vector<float> losses = engine->losses(stepper.steps_done());
  if (const auto wrong = checks::first_loss_difference({losses.begin(), losses.end()}, known)) {
    throw WrongResult(fmt::format("the {} {} differs from the known answer {}", size,
                                  definition.name, wrong->text));
  }
  round.checked += std::ssize(losses);
  round.steps += std::ssize(losses);
  return {3e-12 * engine->forward_flops(), seconds};  // backward counts twice
}

void check_training(Round& round) {
  require_kernels(round.device, Precision::kFp32);
  // The small models would leave most of a GPU idle.
  const char* size = round.device.id().is_cpu() ? "small" : "medium";
  const std::vector<ModelDefinition> zoo = preset_zoo(size);
  Timing step_of_each;
  for (size_t i = 0; i < zoo.size(); ++i) {
    const double now = round.clock.seconds();
    const Timing step = check_model(
        round, {size, zoo[i]}, now + (round.seconds - now) / static_cast<double>(zoo.size() - i));
    step_of_each.work += step.work;
    step_of_each.seconds += step.seconds;
  }
  round.timings = {step_of_each};
  round.coverage = fmt::format("the {} {} models", zoo.size(), size);
}

bool llama_fits(Round& round, const char* size) {
  const ModelDefinition row = llama_preset(size);
  const Model model = build_model(row, std::nullopt);
  const int64_t on_device = engine::fused_bytes(
      model, engine::engine_settings(model, usual_settings(row)), round.device.runner()->tiling());
  // Each rank keeps the starting weights, and together they may take half of what is free.
  const int64_t on_host = 2 * int64_t{sizeof(float)} * parameter_count(row) * round.ranks_on_host;
  return on_device <= room_for(round.device, round.memory).bytes &&
         on_host <= host::available_bytes().value_or(on_host);
}

/// By the card and the flags, and not by the clock, so that like cards do like work.
const char* llama_size(Round& round) {
  constexpr double kLeastSecondsForLarge = 120;  // the host draws its weights one by one
  if (round.device.id().is_cpu()) return "small";
  if (round.run_seconds >= kLeastSecondsForLarge && llama_fits(round, "large")) return "large";
  return llama_fits(round, "medium") ? "medium" : "small";
}

/// `llama` lasts from turn to turn.
void check_llama(const std::shared_ptr<std::optional<Preset>>& llama, Round& round) {
  require_kernels(round.device, Precision::kBf16);
  const char* size = *llama ? nullptr : llama_size(round);
  const Preset& preset = *llama ? **llama : llama->emplace(size, llama_preset(size));
  const Timing step = check_model(round, preset, round.seconds);
  const double tokens = preset.settings.batch * preset.settings.t_len;
  round.timings = {{tokens, step.seconds}};
  round.peak = 1e-12 * published_peak(round.device.name(), "bf16") * tokens / step.work;
  round.work = round.coverage = fmt::format("the {} Llama", preset.size);
  if (std::isnan(round.peak)) round.coverage += "; no MFU, since the device's peak is not known";
}

}  // namespace

std::vector<Probe> training_probes() {
  return {{"training", "known answers", "TFLOP/s", true, 2, check_training},
          {"llama", "known answers", "tokens/s", true, 3,
           std::bind_front(check_llama, std::make_shared<std::optional<Preset>>())}};
}

}  // namespace lockstep::probes
