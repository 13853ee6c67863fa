#include "cli/pretrain_flags.h"

#include <CLI/CLI.hpp>
#include <functional>

#include "cli/parse_arguments.h"
#include "cli/pretrain_values.h"
#include "core/suggestion.h"
#include "core/text.h"
#include "core/version.h"
#include "device/device_name.h"
#include "engine/limits.h"
#include "lockstep/error.h"

namespace lockstep::cli {
namespace {

constexpr int kMostThreads = 1024;
constexpr int64_t kMostPasses = 1'000'000'000;
constexpr int kMostKept = 1'000'000;

// Whole sentences of under 80 columns, since some versions of CLI11 wrap lines and some do not.
constexpr const char* kDescription =
    "Trains a zoo of small models, checks the results and times them.\n"
    "Give the directory that it writes to compare.\n";

constexpr const char* kFooter = R"(Examples:
  pretrain --out here                       Check this machine.
  pretrain --out ref --kernels reference    Time LibTorch's own operators.
  pretrain --out burn --duration 8h         Hunt a rare fault.
  srun pretrain --out job --timeout 10m     Check every GPU of a job.

Under torchrun, mpirun or srun, each rank writes DIR/rank-N.
It takes its own GPU, or its share of the cores.

Exit codes:
  0  Every model passed.
  1  A model failed, or the run timed out or crashed.
  2  Bad usage, failed I/O, or a GPU that cannot be used.)";

/// CLI11's own would add "Excludes: ..." to a flag, and push its help onto the next line.
class HelpFormatter final : public CLI::Formatter {
 public:
  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_expected_max() > 0 ? " " + option->get_type_name() : "";
  }
};

/// Declares flags in groups, with one wording of mistakes.
class Flags {
 public:
  explicit Flags(CLI::App& app) : app_(app) {}

  void start_group(const char* title) { group_ = title; }

  CLI::Option* value(const std::string& flag, const std::string& kind, const char* help,
                     const std::function<void(const std::string&)>& take) {
    // As in Python's argparse, a repeated flag overrides the earlier one.
    return app_.add_option_function<std::string>(flag, take, help)
        ->type_name(kind)
        ->group(group_)
        ->take_last();
  }

  CLI::Option* path(const std::string& flag, const char* kind, const char* help,
                    std::filesystem::path& target) {
    return value(flag, kind, help, [flag, &target](const std::string& text) {
      // CLI11 takes the next word even if it is a flag.
      if (text.empty() || text.starts_with("--")) throw Error(flag + " needs a path");
      target = text;
    });
  }

  template <typename Integer>
  CLI::Option* integer(const std::string& flag, const char* help, Integer& target, int64_t least,
                       int64_t most) {
    return value(flag, "N", help,
                 [&target](const std::string& text) {
                   target = static_cast<Integer>(std::stoll(text));
                 })
        ->transform(whole_number(flag, least, most));
  }

  template <typename Seconds>
  CLI::Option* time(const std::string& flag, const char* help, Seconds& target) {
    return value(flag, "TIME", help,
                 [&target](const std::string& text) { target = std::stod(text); })
        ->transform(seconds(flag));
  }

  /// `choices` are in the order of the enumeration.
  template <typename Enumeration>
  void choice(const std::string& flag, const char* help, Enumeration& target,
              const std::vector<std::string>& choices) {
    value(flag, join(choices, "|"), help, [=, &target](const std::string& text) {
      target = static_cast<Enumeration>(std::ranges::find(choices, text) - choices.begin());
    })->transform(one_of(flag, choices));
  }

  void on_or_off(const std::string& flag, const char* help, bool& target) {
    value(flag, "on|off", help, [&target](const std::string& text) {
      target = text == "on";
    })->transform(one_of(flag, {"on", "off"}));
  }

  CLI::Option* set(const std::string& flag, const char* help, bool& target, bool to = true) {
    return app_
        .add_flag_callback(
            flag, [&target, to] { target = to; }, help)
        ->group(group_)
        ->disable_flag_override();
  }

 private:
  CLI::App& app_;
  std::string group_;
};

/// The flags that together choose the models.
struct ZooChoice {
  std::string size = "small";
  std::filesystem::path file;
  std::optional<std::string> only;
};

void declare_flags(Flags flags, PretrainRequest& request, ZooChoice& zoo) {
  RunSettings& run = request.settings;
  TrainingSettings& training = run.training;

  flags.start_group("Results");
  flags.path("--out", "DIR", "Required. An earlier run there moves to DIR/.previous", run.out);
  flags
      .value("--keep", "N", "Keep only N runs in DIR/.previous. Default: all",
             [&](const std::string& text) { run.keep = std::stoi(text); })
      ->transform(whole_number("--keep", 0, kMostKept));
  flags.set("--resume", "Continue the run in DIR", run.resume);
  flags.time("--timeout", "Stop with exit 1 after this long: 90s, 30m, 8h or 2d",
             request.timeout_seconds);
  flags.set("--profile", "Write a trace of each model for Perfetto", training.profile);
  flags.set("--tensorboard", "Write the loss curves for TensorBoard", run.tensorboard);

  flags.start_group("Models");
  flags.set("--list", "List the models and stop", request.list);
  flags.value("--only", "A,B", "Train only these",
              [&](const std::string& text) { zoo.only = text; });
  CLI::Option* size =
      flags
          .value("--size", "small|medium|large", "Of the sixteen models. Default: small",
                 [&](const std::string& text) { zoo.size = text; })
          ->transform(one_of("--size", {"small", "medium", "large"}));
  flags.path("--zoo", "FILE.json", "Train your own models, in place of --size", zoo.file)
      ->excludes(size);
  flags.path("--init", "DIR", "Load starting weights, or write them there when absent", run.init);

  flags.start_group("Training");
  flags.integer("--steps", "For each model. Default: 300", training.steps, 1, engine::kMostSteps);
  flags.integer("--batch", "Samples in a step. Default: 4", training.batch, 1,
                engine::kMostPositions);
  flags.integer("--t-len", "Time steps in a sample. Default: 6", training.t_len, 1,
                engine::kMostPositions);
  flags.integer("--seed", "Of the weights and batches. Default: 20260803", training.seed, 0,
                engine::kLargestSeed);
  flags.choice("--precision", "Default: fp32. The others use LibTorch's operators",
               training.precision, {"fp32", "bf16", "fp16"});

  flags.start_group("Device");
  flags.value("--device", "NAME", "cuda, cuda:N, mps, xpu, xpu:N or cpu. Default: the best present",
              [&](const std::string& text) {
                parse_device_name(text);
                run.device.name = text;
              });
  flags.integer("--threads", "On the CPU. Default: one for each core", run.device.threads, 1,
                kMostThreads);
  flags.choice("--kernels", "fused is ours, reference is LibTorch's. Default: auto",
               training.kernels, {"auto", "fused", "reference"});
  flags.on_or_off("--graph", "Replay the step as a CUDA graph. Default: on", training.graph);
  flags.choice("--tf32", "TF32 in LibTorch. Default: torch, its own settings", run.device.tf32,
               {"torch", "on", "off"});
  flags.on_or_off("--cudnn", "cuDNN in LibTorch. Default: on", run.device.cudnn);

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

void refuse_unknown_words(const CLI::App& app) {
  const std::vector<std::string> words = app.remaining();
  if (words.empty()) return;
  const std::string& word = words.front();
  if (!word.starts_with('-')) {
    throw Error("'" + word + "' belongs to no flag; quote a value that has spaces, or see --help");
  }
  std::vector<std::string> flags;
  for (const CLI::Option* option : app.get_options()) flags.push_back(option->get_name());
  const std::string flag = word.substr(0, word.find('='));
  throw Error("there is no flag " + flag + "; " +
              (close_names(flag, flags).empty() ? "see --help" : suggest(flag, flags)));
}

}  // namespace

std::optional<PretrainRequest> parse_pretrain_flags(int argc, char** argv) {
  CLI::App app(kDescription, "pretrain");
  const BuildRecord build = build_record();
  app.set_version_flag("--version", "Lockstep pretrain " + build.version + " (" + build.git_commit +
                                        "), numerics_version " + std::to_string(kNumericsVersion));
  app.footer(kFooter);
  app.allow_extras();
  app.formatter(std::make_shared<HelpFormatter>());
  app.get_formatter()->column_width(34);
  PretrainRequest request;
  ZooChoice zoo;
  declare_flags(Flags(app), request, zoo);
  if (!parse_arguments(app, argc, argv)) return std::nullopt;
  refuse_unknown_words(app);

  RunSettings& run = request.settings;
  run.size = zoo.file.empty() ? zoo.size : "custom";
  run.models = zoo.file.empty() ? preset_zoo(zoo.size) : read_zoo(zoo.file);
  if (zoo.only) run.models = select_models(run.models, *zoo.only);
  if (run.out.empty() && !request.list) throw Error("--out is required; see --help");
  return request;
}

}  // namespace lockstep::cli
