#include "cli/pretrain_flags.h"

#include "cli/common/flags.h"
#include "cli/common/output.h"
#include "engine/limits.h"
#include "lockstep/error.h"
#include "models/model.h"
#include "run/preparation.h"
#include "run/zoo_file.h"

namespace lockstep::cli {
namespace {

constexpr int64_t kMostPasses = 1'000'000'000;

// Whole sentences of under 80 columns, since some versions of CLI11 wrap lines and some do not.
constexpr const char* kPretrainDescription =
    "Trains a zoo of small models, checks the results and times them.\n"
    "It writes a directory of results, which @compare reads.\n";

constexpr const char* kPretrainFooter = R"(Examples:
  @pretrain --out here                       Check this machine.
  @pretrain --out lm --only llama            Train a language model in bf16.
  @pretrain --out ref --kernels reference    Time LibTorch's own operators.
  @pretrain --out burn --duration 8h         Hunt a rare fault.
  srun @pretrain --out job --timeout 10m     Check every GPU of a job.

Under torchrun, mpirun or srun, each rank writes DIR/rank-N.
It takes its own GPU, or its share of the cores.
Ranks train apart, unless --data-parallel has them train each model together.

Exit codes:
  0  Every model passed.
  1  A model failed, or the run timed out or crashed.
  2  Bad usage, failed I/O, or a GPU that cannot be used.)";

/// The flags that together choose the models.
struct ZooChoice {
  std::string size = "small";
  std::filesystem::path file;
  std::optional<std::string> only;
};

void declare_flags(Flags& flags, PretrainRequest& request, ZooChoice& zoo) {
  RunSettings& run = request.settings;
  TrainingSettings& training = run.training;

  flags.start_results_group(run);
  flags.set("--resume", "Continue the run in DIR", run.resume);
  flags.time("--timeout", "Stop with exit 1 after this long: 90s, 30m, 8h or 2d",
             request.timeout_seconds);
  flags.set("--profile", "Write a trace of each model for Perfetto", training.profile);
  flags.set("--save-weights", "Write the weights of a model past 500M parameters too",
            run.save_weights);
  flags.set("--tensorboard", "Write the loss curves for TensorBoard", run.tensorboard);

  flags.start_group("Models");
  flags.set("--list", "List the models and stop", request.list);
  flags.value("--only", "A,B", "Train only these. llama runs only when named",
              [&](const std::string& text) { zoo.only = text; });
  CLI::Option* size =
      flags
          .value("--size", "small|medium|large", "Of the built-in models. Default: small",
                 [&](const std::string& text) { zoo.size = text; })
          ->transform(one_of("--size", {"small", "medium", "large"}));
  flags.path("--zoo", "FILE.json", "Train your own models, in place of --size", zoo.file)
      ->excludes(size);
  flags.path("--init", "DIR", "Load starting weights, or write them there when absent", run.init);

  flags.start_group("Training (a Llama has defaults of its own; see --list)");
  flags.integer("--steps", "For each model. Default: 300", training.steps, 1, engine::kMostSteps);
  flags.integer("--batch", "Samples in a step. Default: 4", training.batch, 1,
                engine::kMostPositions);
  flags.integer("--t-len", "Time steps in a sample. Default: 6", training.t_len, 1,
                engine::kMostPositions);
  flags.integer("--seed", "Of the weights and batches. Default: 20260803", training.seed, 0,
                engine::kLargestSeed);
  flags.choice("--precision", "Default: fp32. fp16 takes the reference path", training.precision,
               {"fp32", "bf16", "fp16"});

  flags.start_device_group(run);
  flags.choice("--kernels", "fused is ours, reference is LibTorch's. Default: auto",
               training.kernels, {"auto", "fused", "reference"});
  flags.on_or_off("--graph", "Replay the step as a CUDA graph. Default: on", training.graph);
  flags.choice("--tf32", "TF32 in LibTorch. Default: torch, its own settings", run.device.tf32,
               {"torch", "on", "off"});
  flags.on_or_off("--cudnn", "cuDNN in LibTorch. Default: on", run.device.cudnn);

  flags.start_group("Ranks");
  flags.integer("--shards", "Batches in a step. Default: 1, or one for each rank", training.shards,
                1, engine::kMostShards);
  CLI::Option* together = flags.set(
      "--data-parallel", "Share the shards among the launcher's ranks", run.data_parallel);
  flags
      .integer("--check-every", "Ranks cross-check every Nth step; 0 for none. Default: 1",
               training.check_every, 0, engine::kMostSteps)
      ->needs(together);
  flags
      .time("--rank-timeout", "The longest wait for another rank. Default: 10m",
            run.rank_timeout_seconds)
      ->needs(together);

  flags.start_group("Checks");
  CLI::Option* no_verify =
      flags.set("--no-verify", "Skip the checks of the results", training.verify, false);
  flags
      .integer("--audit-steps", "Audit LibTorch's operators in the first N steps. Default: 1",
               training.audit_steps, 1, engine::kMostSteps)
      ->excludes(no_verify);
  CLI::Option* repeat = flags.integer(
      "--repeat", "Burn-in: train N times, and fail if a bit differs", run.repeat, 1, kMostPasses);
  flags.time("--duration", "Burn-in for this long, in place of --repeat", run.duration_seconds)
      ->excludes(repeat);
}

void keep_only(std::vector<ModelDefinition>& zoo, const std::string& only) {
  std::vector<std::string> names;
  for (const ModelDefinition& model : zoo) names.push_back(model.name);
  const std::set<std::string> selected = select_names(only, names, "model");
  std::erase_if(zoo, [&](const ModelDefinition& model) { return !selected.contains(model.name); });
}

std::vector<ModelDefinition> models_of(const ZooChoice& zoo) {
  if (zoo.file.empty()) {
    std::vector<ModelDefinition> presets = preset_zoo(zoo.size);
    if (zoo.only) presets.push_back(llama_preset(zoo.size));
    return presets;
  }
  const run::ZooFile file = run::read_zoo_file(zoo.file);
  for (const std::string& warning : file.warnings) Output("pretrain").note("warning: " + warning);
  return file.models;
}

/// A run has one of each setting, so its models must agree on those that no flag gives.
void take_defaults(const Flags& flags, const std::vector<ModelDefinition>& models,
                   TrainingSettings& training) {
  std::vector<std::string> open;
  std::string differing;
  const auto take = [&](const char* flag, auto field) {
    if (flags.given(flag) || models.empty()) return;
    training.*field = usual_settings(models[0]).*field;
    const auto other = std::ranges::find_if(models, [&](const ModelDefinition& model) {
      return usual_settings(model).*field != training.*field;
    });
    if (other == models.end()) return;
    open.emplace_back(flag);
    differing = other->name;
  };
  take("--steps", &TrainingSettings::steps);
  take("--batch", &TrainingSettings::batch);
  take("--t-len", &TrainingSettings::t_len);
  take("--precision", &TrainingSettings::precision);
  if (open.empty()) return;
  throw Error(models[0].name + " and " + differing +
              " have different defaults: train them apart with --only, or give " +
              join(open, ", "));
}

}  // namespace

std::optional<PretrainRequest> parse_pretrain_flags(int argc, char** argv) {
  Flags flags("pretrain", kPretrainDescription, kPretrainFooter);
  PretrainRequest request;
  ZooChoice zoo;
  request.settings.training.shards = run::kShardForEachRank;
  declare_flags(flags, request, zoo);
  if (!flags.parse(argc, argv)) return std::nullopt;

  RunSettings& run = request.settings;
  if (!run.data_parallel) run.training.shards = std::max(run.training.shards, 1);
  run.size = zoo.file.empty() ? zoo.size : "custom";
  run.models = models_of(zoo);
  if (zoo.only) keep_only(run.models, *zoo.only);
  if (request.list) return request;
  if (run.out.empty()) throw Error("--out is required; see --help");
  take_defaults(flags, run.models, run.training);
  return request;
}

}  // namespace lockstep::cli
