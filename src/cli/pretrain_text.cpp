#include "cli/pretrain_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "core/text.h"
#include "results/evidence.h"

namespace lockstep::cli {
namespace {

std::string rate_text(double steps_per_second) {
  return steps_per_second >= 100 ? fmt::format("{:.0f}", steps_per_second)
                                 : fmt::format("{:.3g}", steps_per_second);
}

std::string speed_text(const ModelRecord& model) {
  if (!model.speed || !(model.speed->median_low > 0 && model.speed->median_high > 0)) {
    return fmt::format("{:>5} steps/s", rate_text(model.steps_per_second));
  }
  return fmt::format("{:>5} steps/s ({}-{})", rate_text(1 / model.speed->median),
                     rate_text(1 / model.speed->median_high),
                     rate_text(1 / model.speed->median_low));
}

std::string lattice_text(const Lattice& lattice) {
  std::vector<std::string> lengths;
  for (const int64_t length : lattice.shape()) lengths.push_back(std::to_string(length));
  const std::string shape = lengths.empty() ? "one cell" : join(lengths, "x");
  const auto present = std::ssize(lattice.present_cells());
  return present == lattice.cells() ? shape : fmt::format("{} ({} cells)", shape, present);
}

std::string passes_text(const BurnInRecord& burn_in) {
  return fmt::format("{} passes in {:.0f} s gave the same bits", burn_in.passes, burn_in.seconds);
}

/// The first part begins the line.
std::vector<std::string> evidence_of_pass(const RunRecord& run) {
  const bool checked = std::ranges::all_of(
      run.models, [](const ModelRecord& model) { return model.verification.has_value(); });
  std::vector<std::string> parts = {
      fmt::format("{}: {} trained{}checked against float64", checked ? "PASS" : "DONE",
                  count_of(run.models.size(), "model"), checked ? " and " : ", not ")};
  std::map<std::string, int> witnessed;
  for (const ModelRecord& model : run.models) {
    if (model.witness && model.witness->passed) ++witnessed[model.witness->kind];
  }
  for (const auto& [kind, count] : witnessed) {
    parts.push_back(fmt::format("{} matched the {} bit for bit", count, kind));
  }
  if (run.data_parallel && run.rank && run.rank->world_size > 1) {
    const auto checked_by_ranks = std::ranges::count_if(run.models, [](const ModelRecord& model) {
      return model.exchange && model.exchange->cross_checks > 0;
    });
    parts.push_back(fmt::format("{} ranks trained together, and cross-checked {}",
                                run.rank->world_size, count_of(checked_by_ranks, "model")));
  }
  return parts;
}

}  // namespace

std::vector<std::string> zoo_lines(const std::vector<ModelDefinition>& zoo) {
  constexpr std::array kCompositions = {"scan", "cafa", "flatten"};
  size_t name_width = 0;
  for (const ModelDefinition& model : zoo) name_width = std::max(name_width, model.name.size());
  std::vector<std::string> lines;
  for (const ModelDefinition& model : zoo) {
    lines.push_back(fmt::format(
        "{:<{}}  {:<14} {:<7} {:>2} x {:<4} {:>9} parameters  {}", model.name, name_width,
        model.mixer, kCompositions.at(static_cast<size_t>(model.composition)), model.depth,
        model.width, parameter_count(model), lattice_text(model.lattice)));
  }
  return lines;
}

std::string opening_line(const RunRecord& run) {
  const std::string threads =
      run.device == "cpu" ? ", " + count_of(run.machine.threads, "thread") : "";
  const std::string shards =
      run.shards > 1 ? ", each of " + count_of(run.shards, "shard") + "," : "";
  return fmt::format("{}{} of {} on {} ({}{}), LibTorch {}", count_of(run.steps, "step"), shards,
                     count_of(run.requested.size(), "model"), run.device, run.device_name, threads,
                     run.torch);
}

std::string model_line(const RunRecord& run, const ModelRecord& model, size_t name_width) {
  if (!model.error.empty() || model.losses.empty()) {
    return fmt::format("{:<{}}  FAILED: {}", model.name, name_width, model.error);
  }
  return fmt::format("{:<{}}  loss {:.4f} {:<27}  {}  {}", model.name, name_width,
                     model.losses.back(), speed_text(model), model.path,
                     results::evidence_text(run, model));
}

std::string burn_in_line(const BurnInRecord& burn_in) {
  return "burn-in: so far " + passes_text(burn_in);
}

std::string verdict_line(const RunOutcome& outcome) {
  const RunRecord& run = outcome.record;
  const std::string models = count_of(run.requested.size(), "model");
  const bool finished = run.complete.value_or(false);
  const bool interrupted = !finished && (!run.stop || run.stop->cause == "signal");
  std::vector<std::string> failed;
  for (const ModelRecord& model : run.models) {
    if (!model.error.empty()) failed.push_back(model.name);
  }
  const std::string failures =
      fmt::format("{} of {} failed ({})", failed.size(), models, join(failed, ", ", 4));

  std::vector<std::string> parts;
  if (outcome.passed()) {
    parts = evidence_of_pass(run);
  } else if (finished) {
    parts = {"FAIL: " + failures};
  } else if (interrupted) {
    parts = {fmt::format("INTERRUPTED after {} of {}", run.models.size(), models)};
  } else {
    parts = {"FAIL: training " + run.stop->message,
             fmt::format("{} of {} had finished", run.models.size(), models)};
  }
  if (!finished && !failed.empty()) parts.push_back(failures);
  if (failed.empty() && run.burn_in && run.burn_in->passes > 1) {
    parts.push_back(passes_text(*run.burn_in));
  }
  if (!run.machine.unusable_gpu.empty()) parts.emplace_back("THE GPU WAS NOT TESTED");
  parts.push_back("results in " + outcome.directory.string());
  if (interrupted) parts.emplace_back("--resume continues");
  return join(parts, "; ");
}

}  // namespace lockstep::cli
