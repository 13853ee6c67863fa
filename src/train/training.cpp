#include "lockstep/training.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/stopwatch.h"
#include "device/operator_log.h"
#include "device/product_precision.h"
#include "engine/path_choice.h"
#include "engine/recipe.h"
#include "host/memory.h"
#include "measure/measure.h"
#include "measure/peak.h"
#include "models/mixers.h"
#include "results/known_answers.h"
#include "train/data_parallel.h"
#include "train/disagreement.h"
#include "verify/audited_steps.h"
#include "verify/second_processor.h"
#include "verify/verify.h"

namespace lockstep {
namespace {

struct Interrupted {};

Values weights_in(engine::Engine& engine) {
  Values values;
  for (const std::vector<double>& tensor : engine.read(engine::Quantity::kWeights)) {
    values.emplace_back(tensor.begin(), tensor.end());
  }
  return values;
}

/// Without the stack trace that LibTorch appends.
std::string message_of(const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) return "out of host memory";
  const auto* libtorch = dynamic_cast<const c10::Error*>(&error);
  const std::string text = libtorch != nullptr ? libtorch->what_without_backtrace() : error.what();
  return text.empty() ? "an exception without a message" : text;
}

/// One model's way from its starting weights to its record.
class Training {
 public:
  Training(const ModelDefinition& definition, const TrainingSettings& settings, Device& device,
           const OnProgress& on_progress, TrainingResult& result)
      : definition_(definition),
        settings_(settings),
        device_(device),
        on_progress_(on_progress),
        result_(result),
        record_(result.record),
        grid_{settings.batch, settings.t_len, definition.lattice} {}

  void run(const Weights* start) {
    try {
      build(start);
      train();
    } catch (const GroupBroken&) {
      throw;
    } catch (const std::exception& error) {
      if (company_ == Company::kAwaited) {
        training::agree_to_start(*settings_.group, record_, message_of(error));
      }
      if (company_ == Company::kJoined)
        throw GroupBroken("crash", "failed (" + message_of(error) + ")");
      throw;
    }
    if (result_.weights) {
      record_.data_sha256 =
          engine::data_sha256(grid_, settings_.seed, settings_.steps, settings_.shards);
      probe();
    }
    testify(results::hold_to_known_answer(request(), record_));
    if (settings_.verify) verify();
  }

 private:
  /// Whether other ranks count on this one.
  enum class Company : uint8_t { kNone, kAwaited, kJoined };

  void build(const Weights* start) {
    describe();
    device_.reset_memory();
    model_ =
        build_model(definition_, start == nullptr ? std::optional(settings_.seed) : std::nullopt);
    if (start != nullptr) load_weights(model_, *start, settings_.t_len);
    record_.weights_from = start == nullptr ? "seed" : "loaded";
    record_.init_sha256 = weights_sha256(weights_of(model_));
    record_.init_weight_norm = weight_norm(model_);
    convert_for_lengths(model_, settings_.t_len);
    starting_ = model_.values;
  }

  void describe() {
    check_settings(definition_, settings_, device_);
    record_.mixer = find_mixer(definition_.mixer).label;
    record_.definition = definition_json(definition_);
    record_.n_params = parameter_count(definition_);
    record_.lr = definition_.lr.value_or(kUsualLr);
    record_.recipe = recipe::kName;
    record_.steps = settings_.steps;
  }

  void report(int steps_done) const {
    if (on_progress_ && !on_progress_(steps_done)) throw Interrupted{};
  }

  /// For wrong numbers. What keeps the model from running is thrown instead.
  void fail(const std::string& why) {
    record_.error += (record_.error.empty() ? "" : "; ") + why;
    record_.wrong_result = true;
  }

  /// The settings that choose a known answer.
  RunRecord request() const {
    RunRecord run;
    run.numerics_version = kNumericsVersion;
    run.seed = settings_.seed;
    run.steps = settings_.steps;
    run.batch = settings_.batch;
    run.t_len = settings_.t_len;
    run.shards = settings_.shards;
    return run;
  }

  void testify(const std::optional<results::AnswerCheck>& check) {
    if (!check) return;
    record_.witness = check->record;
    if (!check->record.passed) fail("the run " + check->difference);
  }

  void train() {
    const int64_t host_bytes_before = host::peak_host_bytes();
    const Stopwatch setup;
    const engine::ChosenPath path = engine::choose_path(model_, settings_, device_);
    record_.path = path.engine->fused() ? "fused" : "reference";
    record_.path_reason = path.reason;
    engine::Stepper stepper(*path.engine, device_, starting_, grid_, settings_);
    record_.graph = stepper.replays_graph();
    record_.setup_seconds = setup.seconds();

    std::vector<double> samples =
        settings_.group != nullptr ? loop_among_ranks(stepper) : loop(stepper);
    const int64_t host_bytes = host::peak_host_bytes();
    const std::optional<int64_t> device_bytes = device_.peak_device_bytes();
    if (record_.error.empty()) {
      keep_weights(*path.engine);
      if (settings_.measure) {
        record_.speed = measure::measure_speed(
            stepper, starting_, grid_, std::move(samples),
            record_.exchange ? static_cast<int>(record_.exchange->shards) : settings_.shards,
            record_.exchange.has_value());
        record_.speed->peak_host_bytes = host_bytes;
        record_.speed->peak_device_bytes = device_bytes;
      }
      if (settings_.profile) {
        result_.trace = measure::trace_steps(stepper, starting_, definition_.name);
      }
    }
    if (settings_.verify && path.engine->fused() &&
        !results::has_known_answer(request(), record_)) {
      call_witness(stepper, device_bytes.value_or(host_bytes - host_bytes_before));
    }
  }

  void call_witness(engine::Stepper& stepper, int64_t bytes) {
    report(static_cast<int>(record_.losses.size()));
    const results::AnswerCheck check = verify::hold_to_second_processor(
        {model_, starting_, settings_, record_.losses, stepper, bytes});
    const bool saw_it_all =
        check.record.steps == std::ssize(record_.losses) && check.record.batch == grid_.batch &&
        check.record.t_len == grid_.t_len && check.record.shards == settings_.shards;
    if (!record_.error.empty() && check.record.passed && saw_it_all) {
      record_.error +=
          ", as it is on a second processor: the model diverges, and a lower lr may help";
    }
    testify(check);
  }

  /// Returns the seconds a step of each whole block.
  std::vector<double> loop(engine::Stepper& stepper) {
    constexpr double kLossCheckSeconds = 2;  // reading the losses waits for the device
    const int block = stepper.block_steps();
    const auto timeline = device_.timeline();
    const Stopwatch clock;
    double next_check = kLossCheckSeconds;
    timeline->mark();
    while (stepper.steps_done() < settings_.steps) {
      const int count = std::min(block, settings_.steps - stepper.steps_done());
      stepper.advance(count);
      if (count == block) timeline->mark();
      report(stepper.steps_done());
      if (clock.seconds() < next_check) continue;
      next_check = clock.seconds() + kLossCheckSeconds;
      if (!read_losses(stepper)) return {};
    }
    end_loop(clock);
    read_losses(stepper);
    std::vector<double> samples = timeline->intervals();
    for (double& seconds : samples) seconds /= block;
    return samples;
  }

  /// Every rank must leave this loop at the same step, so no clock decides anything in it.
  std::vector<double> loop_among_ranks(engine::Stepper& stepper) {
    training::DataParallel ranks(*stepper.shards(), settings_, [&] { return on_host(stepper); });
    company_ = Company::kJoined;
    training::agree_to_start(*settings_.group, record_, "");
    ranks.start();
    const auto timeline = device_.timeline();
    const Stopwatch clock;
    timeline->mark();
    while (stepper.steps_done() < settings_.steps && !ranks.diverged()) {
      stepper.advance(1, [&](int step) { ranks.step(step); });
      timeline->mark();
      report(stepper.steps_done());
    }
    if (stepper.steps_done() == settings_.steps) end_loop(clock);
    record_.exchange = ranks.finish();
    company_ = Company::kNone;
    record_.exchange->tokens_per_second =
        record_.steps_per_second * settings_.shards * grid_.rows();
    read_losses(stepper);
    return timeline->intervals();
  }

  void end_loop(const Stopwatch& clock) {
    device_.synchronize();
    record_.seconds = clock.seconds();
    record_.steps_per_second = settings_.steps / record_.seconds;
  }

  training::HostEngine on_host(const engine::Stepper& stepper) const {
    training::HostEngine host{verify::second_processor(device_).runner, nullptr, nullptr};
    host.engine =
        engine::make_fused_engine(model_, engine::engine_settings(model_, settings_), *host.runner);
    host.engine->restart(weights_in(stepper.engine()));
    host.shards = std::make_unique<engine::Shards>(
        *host.engine, c10::kCPU, host.runner.get(),
        engine::Batches(grid_, settings_.seed, settings_.steps, settings_.shards));
    return host;
  }

  /// False, with the failure recorded, if one is not finite.
  bool read_losses(const engine::Stepper& stepper) {
    const std::vector<float> losses = stepper.engine().losses(stepper.steps_done());
    const auto bad =
        std::find_if(losses.begin(), losses.end(), [](float x) { return !std::isfinite(x); });
    record_.losses.assign(losses.begin(), bad == losses.end() ? bad : bad + 1);
    if (bad == losses.end()) return true;
    fail(fmt::format("the loss is {} at step {}", *bad, bad - losses.begin()));
    return false;
  }

  void keep_weights(engine::Engine& engine) {
    model_.values = weights_in(engine);
    if (settings_.verify) {
      optimizer_ = {engine.read(engine::Quantity::kFirstMoments),
                    engine.read(engine::Quantity::kSecondMoments), settings_.steps};
    }
    result_.weights = weights_of(model_);
    record_.weights_sha256 = weights_sha256(*result_.weights);
    record_.final_weight_norm = weight_norm(model_);
  }

  void probe() {
    const engine::EngineSettings one{{1, settings_.t_len, model_.lattice},
                                     engine::Objective::kCheck};
    const auto engine =
        record_.path == "fused"
            ? engine::make_fused_engine(model_, one, *device_.runner())
            : engine::make_reference_engine(model_, one, device_, settings_.precision);
    engine->restart(model_.values);
    engine->feed(0, engine::repeated_batch(one.grid, settings_.seed + 2, 1));
    const auto forward = [&] { engine->run(engine::Part::kForward); };
    if (engine->fused()) forward();
    const std::string precision =
        engine->fused() ? "fp32" : product_precision(device_, settings_.precision, forward);
    if (record_.speed) measure::relate_to_peak(*record_.speed, device_, precision);
    const std::vector<double> prediction = engine->observations().back().values;
    record_.probe_sum = 0;
    record_.probe_absmax = 0;
    for (const double value : prediction) {
      record_.probe_sum += value;
      record_.probe_absmax = std::max(record_.probe_absmax, std::abs(value));
    }
    record_.probe_mean = record_.probe_sum / one.grid.rows();
    // No loss has seen the last update.
    if (!std::isfinite(record_.probe_sum + record_.final_weight_norm)) {
      fail("the trained weights or their output are not finite");
    }
  }

  void audit() {
    verify::AuditedSteps audited =
        verify::audit_steps(model_, starting_, optimizer_, settings_, device_,
                            [&] { report(static_cast<int>(record_.losses.size())); });
    if (!audited.record.passed) fail(audited.record.findings.at(0));
    record_.audit = std::move(audited.record);
    result_.audit_files = std::move(audited.reproducers);
  }

  void verify() {
    const Stopwatch clock;
    const Grid grid = verify::checked_grid(definition_, settings_);
    Verification verification{false, grid.batch, grid.t_len, 0, {}};
    const auto check = [&](const Values& weights, const char* name) {
      report(static_cast<int>(record_.losses.size()));
      for (PathCheck& path : verify::check_paths(model_, weights, name, grid, settings_, device_)) {
        verification.checks.push_back(std::move(path));
      }
    };
    const bool trained = record_.error.empty();
    audit();
    check(starting_, "starting");
    if (trained) check(model_.values, "trained");
    const std::string failure = verify::failure_message(verification.checks);
    if (!failure.empty()) fail(failure);
    verification.passed = record_.error.empty();
    verification.seconds = clock.seconds();
    record_.verification = std::move(verification);
  }

  const ModelDefinition& definition_;
  const TrainingSettings& settings_;
  Device& device_;
  const OnProgress& on_progress_;
  TrainingResult& result_;
  ModelRecord& record_;
  Grid grid_;
  Company company_ = settings_.group != nullptr ? Company::kAwaited : Company::kNone;
  Model model_;
  std::optional<engine::OptimizerState> optimizer_;  // after the last step, for the audit
  Values starting_;                                  // after any conversion
};

}  // namespace

Weights starting_weights(const ModelDefinition& definition, uint32_t seed) {
  return weights_of(build_model(definition, seed));
}

void check_weights(const ModelDefinition& definition, const Weights& weights, int t_len) {
  Model model = build_model(definition, std::nullopt);
  load_weights(model, weights, t_len);
}

TrainingResult train(const ModelDefinition& definition, const TrainingSettings& settings,
                     Device& device, const Weights* start, const OnProgress& on_progress) {
  TrainingResult result;
  result.record.name = definition.name;
  FallbackLog fallbacks;
  std::string& error = result.record.error;
  try {
    Training(definition, settings, device, on_progress, result).run(start);
  } catch (const Interrupted&) {
    result.interrupted = true;
    error += error.empty() ? "interrupted" : "; interrupted";
  } catch (const training::Disagreement& disagreement) {
    const RankFault& fault = result.record.rank_fault.emplace(disagreement.fault);
    result.record.wrong_result =
        fault.kind != "setup" && std::ranges::count(fault.ranks, settings.group->rank()) > 0;
    error = disagreement.message;
  } catch (const GroupBroken&) {
    throw;
  } catch (const std::exception& thrown) {
    error += (error.empty() ? "" : "; ") + message_of(thrown);
  }
  result.record.cpu_fallbacks = fallbacks.operators();
  return result;
}

}  // namespace lockstep
