#include "compare/scaling.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <tuple>

#include "compare/ranks.h"
#include "core/statistics.h"
#include "core/text.h"

namespace lockstep::compare {
namespace {

/// Null unless the model trained well among other ranks.
const ExchangeRecord* exchange_of(const LoadedModel* model) {
  const bool timed = model != nullptr && !model->fault && model->record.exchange;
  return timed ? &*model->record.exchange : nullptr;
}

/// A data-parallel run is known by the folder above its ranks.
std::string name_of(const LoadedRun& run) {
  const std::string above = std::filesystem::path(run.path).parent_path().string();
  return run.record.data_parallel && !above.empty() ? above : run.path;
}

void note_times(Comparison& comparison, const Group& ranks) {
  ExchangeRecord total;
  std::vector<double> tokens, ours, theirs;
  for (const size_t run : ranks) {
    for (const LoadedModel& model : comparison.runs[run].models) {
      const ExchangeRecord* times = exchange_of(&model);
      if (times == nullptr) continue;
      total.compute_seconds += times->compute_seconds;
      total.exchange_seconds += times->exchange_seconds;
      total.waiting_seconds += times->waiting_seconds;
      total.checking_seconds += times->checking_seconds;
      tokens.push_back(times->tokens_per_second);
      ours.push_back(times->bus_bytes_per_second);
      theirs.push_back(times->all_reduce_bytes_per_second);
    }
  }
  if (tokens.empty()) return;
  const double percent = 100 / (total.compute_seconds + total.exchange_seconds +
                                total.waiting_seconds + total.checking_seconds);
  const LoadedRun& first = comparison.runs[ranks[0]];
  comparison.notes.push_back(fmt::format(
      "{}: {} trained together, so their equal bits count as one run's. They spent {:.0f}% in "
      "compute, {:.0f}% in exchange, {:.0f}% in waiting and {:.0f}% in checks, at {:.0f} tokens/s "
      "and a bus bandwidth of {:.3g} GB/s (the backend's all-reduce: {:.3g})",
      name_of(first), count_of(ranks_together(first.record), "rank"),
      percent * total.compute_seconds, percent * total.exchange_seconds,
      percent * total.waiting_seconds, percent * total.checking_seconds, geometric_mean(tokens),
      geometric_mean(ours) / 1e9, geometric_mean(theirs) / 1e9));
}

/// All ranks step at the pace of the slowest, so only their time in compute tells them apart.
void find_stragglers(Comparison& comparison, const Group& ranks, const CompareOptions& options) {
  const std::vector<LoadedRun>& runs = comparison.runs;
  std::vector<std::vector<double>> ratios(runs.size());
  for (const ModelOutcome& outcome : comparison.models) {
    std::vector<std::pair<double, size_t>> seconds;  // for one shard, and whose they are
    for (const size_t run : ranks) {
      if (const ExchangeRecord* times = exchange_of(runs[run].find(outcome.name))) {
        const double each = times->compute_seconds / static_cast<double>(times->shards);
        if (each > 0 && std::isfinite(each)) seconds.emplace_back(each, run);
      }
    }
    std::ranges::sort(seconds);
    // Of an even number, the faster of the middle two is typical, so one of two can be slow.
    for (const auto& [own, run] : seconds) {
      ratios[run].push_back(own / seconds[(seconds.size() - 1) / 2].first);
    }
  }
  for (const size_t run : ranks) {
    const RunRecord& record = runs[run].record;
    const double noise = options.noise            ? 1 + *options.noise / 100
                         : record.device == "cpu" ? kCpuProcessNoise
                                                  : kGpuProcessNoise;
    const double ratio = geometric_mean(ratios[run]);
    if (!(ratio > noise)) continue;
    const std::string text = fmt::format(
        "a straggler, for which the other ranks wait: a shard takes it {:.0f}% longer than a "
        "typical rank",
        100 * (ratio - 1));
    comparison.run_outcomes[run].slow = text;
    if (options.max_slowdown && ratio > noise * (1 + *options.max_slowdown / 100)) {
      comparison.findings.push_back({Verdict::kSlower, text, Cause::kSlow, run});
    }
  }
}

/// B's shards a second over A's, on the models whose shards are the same work on the same kind of
/// device. NaN if there is none.
double speedup_of(const LoadedRun& a, const LoadedRun& b) {
  const auto kind_of = [](const RunRecord& run, const ModelRecord& model) {
    return std::tie(run.device_name, run.precision.compute, run.batch, run.t_len, model.definition,
                    model.path);
  };
  std::vector<double> ratios;
  for (const LoadedModel& model : b.models) {
    const LoadedModel* base = a.find(model.record.name);
    if (base != nullptr && !base->fault && !model.fault &&
        kind_of(a.record, base->record) == kind_of(b.record, model.record)) {
      ratios.push_back(model.record.steps_per_second * static_cast<double>(b.record.shards) /
                       (base->record.steps_per_second * static_cast<double>(a.record.shards)));
    }
  }
  return geometric_mean(ratios);
}

std::string size_text(const RunRecord& run) {
  return count_of(ranks_together(run), "rank") +
         (run.device == "cpu" ? " of " + count_of(run.machine.threads, "thread") : "");
}

/// Each run of several ranks, against the run with the fewest that did the same kind of work.
void compare_sizes(Comparison& comparison, Group firsts) {
  const std::vector<LoadedRun>& runs = comparison.runs;
  const auto size_of = [&](size_t run) { return ranks_together(runs[run].record); };
  std::ranges::stable_sort(firsts, {}, size_of);
  for (const size_t run : firsts) {
    for (const size_t base : firsts) {
      if (size_of(base) >= size_of(run)) break;
      const double speedup = speedup_of(runs[base], runs[run]);
      if (!(speedup > 0)) continue;
      const Scaling& scaling = comparison.scaling.emplace_back(Scaling{
          name_of(runs[base]), name_of(runs[run]), size_of(base), size_of(run), speedup,
          speedup * static_cast<double>(size_of(base)) / static_cast<double>(size_of(run))});
      comparison.notes.push_back(fmt::format(
          "{} ({}) trains {:.2f} times the tokens a second of {} ({}): a scaling efficiency of "
          "{:.0f}%",
          scaling.path, size_text(runs[run].record), speedup, scaling.base_path,
          size_text(runs[base].record), 100 * scaling.efficiency));
      break;
    }
  }
}

}  // namespace

void assess_scaling(Comparison& comparison, const CompareOptions& options) {
  const std::vector<LoadedRun>& runs = comparison.runs;
  Group firsts;
  for (const Group& ranks : trainings_among(runs, all_indices(runs.size()))) {
    firsts.push_back(ranks[0]);
    if (ranks_together(runs[ranks[0]].record) == 1) continue;
    note_times(comparison, ranks);
    find_stragglers(comparison, ranks, options);
  }
  compare_sizes(comparison, firsts);
}

}  // namespace lockstep::compare
