#include <fmt/format.h>

#include "checkpoint/checkpoint.h"
#include "checks/loss_curve.h"
#include "checks/same_work.h"
#include "compare/stages.h"
#include "core/text.h"
#include "results/manifest_file.h"

namespace lockstep::compare {
namespace {

void measure_weights(Comparison& comparison, size_t index) {
  ItemColumn& column = comparison.columns[index];
  const LoadedRun &left = comparison.runs[0], &right = comparison.runs[1];
  const auto hash_in = [&](const LoadedRun& run) {
    return run.subject(column.name).training.weights_sha256;
  };
  const auto weights_of = [&](const LoadedRun& run) {
    return checkpoint::read_weights(run.folder() / column.name / results::kWeightsFile);
  };
  if (!hash_in(left).empty() && hash_in(left) == hash_in(right)) {
    column.weights = {0, 0};
  } else if (left.with_weights.contains(column.name) && right.with_weights.contains(column.name)) {
    column.weights = weight_distance(weights_of(left), weights_of(right));
    if (column.weights || is_failure(column.gravest.verdict)) return;
    column.gravest = {
        {.reason = "the two weights files hold tensors of different names or shapes"}};
    for (RunRow& row : comparison.rows) row.cells[index] = column.gravest;
  }
}

void note_what_speeds_compare(Comparison& comparison) {
  const Manifest &left = comparison.runs[0].manifest, &right = comparison.runs[1].manifest;
  const auto path_in = [](const Manifest& run, const std::string& name) {
    const std::string& path = run.find(name)->trained().path;
    return path.empty() ? "PyTorch" : path;
  };
  size_t count = 0;
  std::string example;
  for (const ItemColumn& column : comparison.columns) {
    if (!column.speed || path_in(left, column.name) == path_in(right, column.name)) continue;
    ++count;
    example =
        path_in(left, column.name) + " in run A, " + path_in(right, column.name) + " in run B";
  }
  if (count > 0) {
    comparison.notes.push_back(fmt::format(
        "the two runs took different paths for {} ({}), so the speeds compare code as well as "
        "machines",
        count_of(count, "model"), example));
  }
  const bool is_small = left.size == "small" || left.format_version == 0;
  if (is_small && (left.on_gpu() || right.on_gpu()) && left.device_name != right.device_name) {
    comparison.notes.emplace_back(
        "at the small size, a ratio of speeds mostly measures latency: the time to launch a "
        "kernel. "
        "To compare throughput, train both with --size large");
  }
}

}  // namespace

void measure_pair(Comparison& comparison) {
  constexpr double kLossesApart = 1e-6;
  if (comparison.layout != Layout::kPair) return;
  const LoadedRun &left = comparison.runs[0], &right = comparison.runs[1];
  std::vector<SpeedRatio> ratios;
  for (size_t index = 0; index < comparison.columns.size(); ++index) {
    ItemColumn& column = comparison.columns[index];
    if (left.find(column.name) == nullptr || right.find(column.name) == nullptr) continue;
    const Subject a = left.subject(column.name), b = right.subject(column.name);
    column.first_step_apart =
        checks::first_step_beyond(a.training.losses, b.training.losses, kLossesApart);
    if (a.item.failure || b.item.failure || checks::different_work(a, b, checks::Sameness::kStep))
      continue;
    measure_weights(comparison, index);
    column.speed = compare_speed(a, b, comparison.options.noise);
    if (column.speed) ratios.push_back(*column.speed);
  }
  if (ratios.empty()) return;
  comparison.mean_speed = mean_speed(ratios);
  note_what_speeds_compare(comparison);
}

}  // namespace lockstep::compare
