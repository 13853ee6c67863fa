#include "train/training.h"

#include <algorithm>
#include <utility>

#include "checks/outcome.h"
#include "core/stopwatch.h"
#include "device/operator_log.h"
#include "engine/path_choice.h"
#include "engine/recipe.h"
#include "host/memory.h"
#include "measure/measure.h"
#include "models/llama.h"
#include "models/mixers.h"
#include "train/checks.h"
#include "train/data_parallel.h"
#include "train/disagreement.h"
#include "train/loop.h"

namespace lockstep {
namespace training {
namespace {

/// Without the stack trace that LibTorch appends.
std::string message_of(const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) return "out of host memory";
  const auto* libtorch = dynamic_cast<const c10::Error*>(&error);
  const std::string text = libtorch != nullptr ? libtorch->what_without_backtrace() : error.what();
  return text.empty() ? "an exception without a message" : text;
}

void describe(Trainee& t) {
  check_settings(t.definition, t.settings, t.device);
  t.record.mixer = t.definition.llama ? kLlama : find_mixer(t.definition.mixer).label;
  t.record.definition = definition_json(t.definition);
  t.record.n_params = parameter_count(t.definition);
  t.record.lr = t.definition.lr.value_or(kUsualLr);
  t.record.recipe = recipe::kName;
  t.record.steps = t.settings.steps;
}

void build(Trainee& t, const Weights* start) {
  describe(t);
  t.device.reset_memory();
  t.model =
      build_model(t.definition, start == nullptr ? std::optional(t.settings.seed) : std::nullopt);
  if (start != nullptr) load_weights(t.model, *start, t.settings.t_len);
  t.record.weights_from = start == nullptr ? "seed" : "loaded";
  t.record.init_sha256 = weights_sha256(weights_of(t.model));
  t.record.init_weight_norm = weight_norm(t.model);
  convert_for_lengths(t.model, t.settings.t_len);
  t.starting = t.model.values;
}

void keep_for_checks(Trainee& t, engine::Engine& engine) {
  t.part = checked_part(t.definition, t.model, t.starting);
  if (t.item.failure) return;
  const auto read = [&](engine::Quantity moments) {
    return read_part(engine, moments, t.model, t.checked_model());
  };
  t.optimizer = {read(engine::Quantity::kFirstMoments), read(engine::Quantity::kSecondMoments),
                 t.settings.steps};
}

void keep_weights(Trainee& t, engine::Engine& engine) {
  t.model.values.clear();  // or the host would hold one more copy meanwhile
  t.model.values = engine.weights();
  t.result.weights = weights_of(t.model);
  t.record.weights_sha256 = weights_sha256(*t.result.weights);
  t.record.final_weight_norm = weight_norm(t.model);
}

void train_and_time(Trainee& t) {
  const int64_t host_bytes_before = host::peak_host_bytes();
  const Stopwatch setup;
  const engine::ChosenPath path = engine::choose_path(t.model, t.settings, t.device);
  t.record.path = path.engine->fused() ? "fused" : "reference";
  t.record.path_reason = path.reason;
  engine::Stepper stepper(*path.engine, t.device, t.starting, t.grid(), t.settings);
  t.record.graph = stepper.replays_graph();
  t.record.setup_seconds = setup.seconds();

  std::vector<double> samples = take_steps(t, stepper);
  const int64_t host_bytes = host::peak_host_bytes();
  const std::optional<int64_t> device_bytes = t.device.peak_device_bytes();
  if (!t.item.failure) keep_weights(t, *path.engine);
  if (t.settings.verify) keep_for_checks(t, *path.engine);
  if (!t.item.failure) {
    if (t.settings.measure) {
      t.record.speed = measure::measure_speed(
          stepper, t.starting, t.grid(), std::move(samples),
          t.record.exchange ? static_cast<int>(t.record.exchange->shards) : t.settings.shards,
          t.record.exchange.has_value());
      t.item.rate.set_median(t.record.speed->median, t.record.speed->median_low,
                             t.record.speed->median_high);
      t.record.speed->peak_host_bytes = host_bytes;
      t.record.speed->peak_device_bytes = device_bytes;
    }
    if (t.settings.profile) {
      t.result.trace = measure::trace_steps(stepper, t.starting, t.definition.name);
    }
  }
  if (t.settings.verify && path.engine->fused()) {
    hold_to_second_processor(t, stepper, device_bytes.value_or(host_bytes - host_bytes_before));
  }
}

void run(Trainee& t, const Weights* start) {
  try {
    build(t, start);
    train_and_time(t);
  } catch (const GroupBroken&) {
    throw;
  } catch (const std::exception& error) {
    if (t.company == Company::kAwaited) {
      agree_to_start(*t.settings.group, t.record, message_of(error));
    }
    if (t.company == Company::kJoined)
      throw GroupBroken("crash", "failed (" + message_of(error) + ")");
    throw;
  }
  if (t.result.weights) {
    t.record.data_sha256 =
        engine::data_sha256(t.grid(), t.settings.seed, t.settings.steps, t.settings.shards);
    probe(t);
  }
  hold_to_known_answer(t);
  if (t.settings.verify) hold_to_float64(t);
}

}  // namespace
}  // namespace training

Weights starting_weights(const ModelDefinition& definition, uint32_t seed) {
  return weights_of(build_model(definition, seed));
}

void check_weights(const ModelDefinition& definition, const Weights& weights, int t_len) {
  Model model = build_model(definition, std::nullopt);
  load_weights(model, weights, t_len);
}

TrainingResult train(const ModelDefinition& definition, const TrainingSettings& settings,
                     Device& device, const Weights* start, const OnProgress& on_progress,
                     const OnWrongResult& on_wrong) {
  TrainingResult result;
  Item& item = result.item;
  item.name = definition.name;
  FallbackLog fallbacks;
  training::Trainee trainee{definition, settings, device, on_progress, on_wrong, result};
  try {
    training::run(trainee, start);
  } catch (const training::Interrupted&) {
    result.interrupted = true;
    item.fail({Verdict::kUnfinished, Culprit::kUnknown, "interrupted"});
  } catch (const training::Disagreement& disagreement) {
    trainee.record.rank_fault = disagreement.fault;
    item.fail(checks::failure_of(disagreement.fault, settings.group->rank(), disagreement.message));
  } catch (const GroupBroken&) {
    throw;
  } catch (const Error& refusal) {
    item.fail(checks::failure_to_run(refusal.what(), Culprit::kRequest));
  } catch (const std::exception& thrown) {
    item.fail(checks::failure_to_run(training::message_of(thrown), Culprit::kUnknown));
  }
  checks::place_failure(item);
  if (item.failure && item.failure->verdict == Verdict::kDiverged) {
    item.failure->message +=
        ", as it is on a second processor: the model diverges, and a lower lr may help";
  }
  item.cpu_fallbacks = fallbacks.operators();
  return result;
}

}  // namespace lockstep
