#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "checks/same_work.h"
#include "compare/stages.h"
#include "core/statistics.h"
#include "core/text.h"

namespace lockstep::compare {
namespace {

/// Null unless the model trained well among other ranks.
const ExchangeRecord* exchange_of(const Item* item) {
  const bool timed = item != nullptr && !item->failure && item->trained().exchange;
  return timed ? &*item->trained().exchange : nullptr;
}

/// A data-parallel run is known by the folder above its ranks.
std::string job_of(const LoadedRun& run) {
  const std::string above = std::filesystem::path(run.path).parent_path().string();
  return run.manifest.data_parallel && !above.empty() ? above : run.path;
}

void note_times(Comparison& comparison, const Group& ranks) {
  ExchangeRecord total;
  std::vector<double> tokens, ours, theirs;
  for (const size_t run : ranks) {
    for (const Item& model : comparison.runs[run].manifest.items) {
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
      job_of(first), count_of(first.ranks_together(), "rank"), percent * total.compute_seconds,
      percent * total.exchange_seconds, percent * total.waiting_seconds,
      percent * total.checking_seconds, geometric_mean(tokens), geometric_mean(ours) / 1e9,
      geometric_mean(theirs) / 1e9));
}

/// All ranks step at the pace of the slowest, so only their time in compute tells them apart.
void find_stragglers(Comparison& comparison, const Group& ranks) {
  const std::vector<LoadedRun>& runs = comparison.runs;
  std::map<size_t, std::vector<double>> ratios;
  for (const ItemColumn& column : comparison.columns) {
    const auto shards_a_second = [&](size_t run) {
      const ExchangeRecord* times = exchange_of(runs[run].find(column.name));
      return times == nullptr ? 0 : static_cast<double>(times->shards) / times->compute_seconds;
    };
    const Group timed = those_of(ranks, [&](size_t run) {
      return shards_a_second(run) > 0 && std::isfinite(shards_a_second(run)) &&
             runs[run].manifest.machine.other_processes == 0;
    });
    const double typical = timed.empty() ? 0 : shards_a_second(typical_of(timed, shards_a_second));
    for (const size_t run : timed) ratios[run].push_back(typical / shards_a_second(run));
  }
  const CompareOptions& options = comparison.options;
  for (const auto& [run, own] : ratios) {
    const double usual = runs[run].manifest.on_gpu() ? kGpuProcessNoise : kCpuProcessNoise;
    const double noise = options.noise ? 1 + *options.noise / 100 : usual;
    const double ratio = geometric_mean(own);
    if (!(ratio > noise)) continue;
    const bool fails = options.max_slowdown && ratio > noise * (1 + *options.max_slowdown / 100);
    comparison.findings.push_back(
        {.what = {fails ? Verdict::kSlow : Verdict::kAgree, Culprit::kMachine,
                  "a straggler, for which the other ranks wait"},
         .run = run,
         .figure =
             fmt::format("a shard takes it {:.0f}% longer than a typical rank", 100 * (ratio - 1)),
         .topic = Finding::Topic::kSlow});
  }
}

/// B's shards a second over A's, on the models whose shards are the same work on the same kind of
/// device. NaN if there is none.
double speedup_of(const LoadedRun& a, const LoadedRun& b) {
  std::vector<double> ratios;
  for (const Item& item : b.manifest.items) {
    if (item.failure || a.healthy(item.name) == nullptr) continue;
    const Subject base = a.subject(item.name), own = {b.manifest, item};
    if (base.run.device_name == own.run.device_name && base.training.path == own.training.path &&
        base.run.precision.compute == own.run.precision.compute &&
        !checks::different_work(base, own, checks::Sameness::kShard)) {
      ratios.push_back(item.rate.overall * static_cast<double>(own.run.shards) /
                       (base.item.rate.overall * static_cast<double>(base.run.shards)));
    }
  }
  return geometric_mean(ratios);
}

std::string size_text(const LoadedRun& run) {
  return count_of(run.ranks_together(), "rank") +
         (run.manifest.on_gpu() ? "" : " of " + count_of(run.manifest.machine.threads, "thread"));
}

/// Each run of several ranks, against the run with the fewest that did the same kind of work.
void compare_sizes(Comparison& comparison, Group firsts) {
  const std::vector<LoadedRun>& runs = comparison.runs;
  const auto size_of = [&](size_t run) { return runs[run].ranks_together(); };
  std::ranges::stable_sort(firsts, {}, size_of);
  for (const size_t run : firsts) {
    for (const size_t base : firsts) {
      if (size_of(base) >= size_of(run)) break;
      const double speedup = speedup_of(runs[base], runs[run]);
      if (!(speedup > 0)) continue;
      const Scaling& scaling = comparison.scaling.emplace_back(Scaling{
          job_of(runs[base]), job_of(runs[run]), size_of(base), size_of(run), speedup,
          speedup * static_cast<double>(size_of(base)) / static_cast<double>(size_of(run))});
      comparison.notes.push_back(fmt::format(
          "{} ({}) trains {:.2f} times the tokens a second of {} ({}): a scaling efficiency of "
          "{:.0f}%",
          scaling.path, size_text(runs[run]), speedup, scaling.base_path, size_text(runs[base]),
          100 * scaling.efficiency));
      break;
    }
  }
}

}  // namespace

void assess_scaling(Comparison& comparison) {
  const std::vector<LoadedRun>& runs = comparison.runs;
  Group firsts;
  for (const Group& ranks : trainings_among(runs, all_indices(runs.size()))) {
    firsts.push_back(ranks[0]);
    if (runs[ranks[0]].ranks_together() == 1) continue;
    note_times(comparison, ranks);
    if (runs[ranks[0]].asked) find_stragglers(comparison, ranks);
  }
  compare_sizes(comparison, firsts);
}

}  // namespace lockstep::compare
