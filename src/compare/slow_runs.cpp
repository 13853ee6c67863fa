// Holds each run's speed to its own past, to its kind, or to run A.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "checks/same_work.h"
#include "compare/places.h"
#include "compare/stages.h"
#include "core/text.h"

namespace lockstep::compare {
namespace {

/// One run's speeds over those that it is held to.
struct Standing {
  std::vector<SpeedRatio> ratios;
  std::vector<SpeedRatio> of_the_card;  // those that nothing but its health should move
  bool to_baseline = false;
  std::string whose = "its kind has";
  std::string unfair;  // why a difference need not be the machine's
};

class Standings {
 public:
  explicit Standings(const Comparison& comparison) : comparison_(comparison), all_(runs_.size()) {
    // Two cards of one kind are peers. In any other pair, A is what B is held to.
    if (comparison.layout == Layout::kPair) {
      a_is_standard_ = !comparison.kind->checks_health || runs_[0].card() == runs_[1].card() ||
                       runs_[0].manifest.device_name != runs_[1].manifest.device_name;
    }
    for (const ItemColumn& column : comparison.columns) measure(column.name);
  }

  const Standing& of(size_t run) const { return all_[run]; }
  bool is_standard(size_t run) const { return runs_[run].trusted || (a_is_standard_ && run == 0); }

 private:
  void measure(const std::string& name) {
    const Group timed = comparison_.runs_where([&](const LoadedRun& run) {
      return run.healthy(name) != nullptr && is_timed(run.subject(name));
    });
    const auto kind_of = [&](size_t run) {
      const Manifest& manifest = runs_[run].manifest;
      return fmt::format("{} {} {} {}", manifest.device_name, manifest.precision.compute,
                         runs_[run].ranks_together(),
                         checks::work_key(runs_[run].subject(name), checks::Sameness::kStep));
    };
    const auto rate_of = [&](size_t run) { return runs_[run].find(name)->rate.typical; };
    // A card of a new kind is held to its peers, unless a gate was asked for.
    const bool needs_standard =
        (comparison_.has_baseline() || a_is_standard_) &&
        (!comparison_.kind->checks_health || comparison_.options.max_slowdown);
    for (const Group& kind : group_by(timed, kind_of)) {
      const Group standards = those_of(kind, [&](size_t run) { return is_standard(run); });
      size_t typical = typical_of(standards.empty() ? kind : standards, rate_of);
      if (standards.empty() && needs_standard) typical = timed[0];
      if (!is_standard(typical) && (needs_standard || kind.size() == 1)) continue;
      for (const size_t run : those_of(kind, [&](size_t each) { return !is_standard(each); })) {
        const size_t past = comparison_.rows[run].baseline.value_or(typical);
        const bool own =
            runs_[past].card() == runs_[run].card() && std::ranges::binary_search(standards, past);
        hold(run, own ? past : typical, name);
      }
    }
  }

  void hold(size_t run, size_t reference, const std::string& name) {
    const Subject want = runs_[reference].subject(name), got = runs_[run].subject(name);
    const std::optional<SpeedRatio> ratio = compare_speed(want, got, comparison_.options.noise);
    if (!ratio || checks::different_work(want, got, checks::Sameness::kStep)) return;
    Standing& standing = all_[run];
    standing.ratios.push_back(*ratio);
    standing.to_baseline |= is_standard(reference);
    if (want.run.device_name != got.run.device_name) {
      standing.unfair = "; it is another kind of device";
    } else if (got.run.kind().checks_health && got.run.on_gpu() &&
               got.item.rate.pace == Rate::Pace::kDevice) {
      standing.of_the_card.push_back(*ratio);
    }
    if (got.training.path != want.training.path) standing.unfair = "; it ran a different path";
    if (!got.run.on_gpu() && got.run.machine.threads < want.run.machine.threads) {
      standing.unfair = "; it had fewer threads";
    }
    if (is_standard(reference)) {
      standing.whose = runs_[reference].card() == runs_[run].card() ? "it had" : "the baseline has";
    }
  }

  const Comparison& comparison_;
  const std::vector<LoadedRun>& runs_ = comparison_.runs;
  bool a_is_standard_ = false;
  std::vector<Standing> all_;
};

bool is_past_noise(const SpeedRatio& ratio) {
  return ratio.typical.value * ratio.noise < 1;
}

/// With the slowest items, in their own units.
Finding slow_finding(size_t run, Standing standing, Verdict verdict, const std::string& slowdown) {
  constexpr size_t kMostShown = 3;
  std::ranges::stable_sort(standing.ratios, {},
                           [](const SpeedRatio& ratio) { return ratio.typical.value; });
  std::vector<std::string> figures;
  for (const SpeedRatio& ratio : standing.ratios) {
    if (!figures.empty() && !is_past_noise(ratio)) break;
    figures.push_back(fmt::format("{}: {}; {} {}", ratio.item,
                                  Rate{ratio.unit, ratio.right_rate}.text(), standing.whose,
                                  rate_digits(ratio.left_rate)));
  }
  return {.what = {verdict, standing.unfair.empty() ? Culprit::kMachine : Culprit::kRequest,
                   (is_pass(verdict) ? "slow: " : "") + slowdown + standing.unfair},
          .run = run,
          .figure = join(figures, ". ", std::max(kMostShown, standing.of_the_card.size())),
          .topic = Finding::Topic::kSlow};
}

void note_slowest(const Standing& standing, std::vector<ItemColumn>& columns) {
  for (const SpeedRatio& ratio : standing.ratios) {
    double& slowest =
        std::ranges::find(columns, ratio.item, &ItemColumn::name)->speed_over_baseline;
    slowest = std::fmin(slowest, ratio.typical.value);
  }
}

/// Against a baseline each item is gated, as probes always are, since each times another part of
/// the card. Among peers only the means of a training are.
void judge_speed(Comparison& comparison, size_t run, const Standing& standing) {
  const bool is_health = comparison.runs[run].manifest.kind().checks_health;
  const bool of_each = standing.to_baseline || is_health;
  const std::optional<double> limit = comparison.options.max_slowdown;
  std::optional<std::string> slowdown;
  if (limit) {
    const Gate gate = gate_for(standing.ratios, *limit, of_each);
    if (!comparison.gate || gate.mean > comparison.gate->mean) comparison.gate = gate;
    slowdown = slowdown_of(standing.ratios, *limit, of_each);
  } else if (!standing.of_the_card.empty()) {
    slowdown = slowdown_of(standing.of_the_card, 0, true);
  }
  if (slowdown) {
    comparison.findings.push_back(slow_finding(run, standing, Verdict::kSlow, *slowdown));
    return;
  }
  // A pair shows its ratios anyway, and is often of two different machines.
  if (comparison.layout == Layout::kPair && standing.of_the_card.empty()) return;
  slowdown = slowdown_of(standing.ratios, 0, false);
  if (!slowdown && is_health && std::ranges::any_of(standing.ratios, is_past_noise)) {
    slowdown = "too little to fail it";
  }
  if (slowdown)
    comparison.findings.push_back(slow_finding(run, standing, Verdict::kAgree, *slowdown));
}

}  // namespace

void find_slow_runs(Comparison& comparison) {
  const Standings standings(comparison);
  Group untimed;
  for (size_t run = 0; run < comparison.runs.size(); ++run) {
    const Standing& standing = standings.of(run);
    if (standings.is_standard(run)) continue;
    const auto expected = std::ranges::count_if(comparison.columns, [&](const ItemColumn& column) {
      const Item* item = comparison.runs[run].healthy(column.name);
      return item != nullptr && item->rate.pace != Rate::Pace::kHost;
    });
    if (std::ssize(standing.ratios) < std::max<int64_t>(expected, 1)) untimed.push_back(run);
    if (standing.ratios.empty()) continue;
    if (comparison.layout == Layout::kFleet)
      comparison.rows[run].speed = mean_speed(standing.ratios).typical;
    if (standing.to_baseline) note_slowest(standing, comparison.columns);
    judge_speed(comparison, run, standing);
  }
  if (comparison.options.max_slowdown && !untimed.empty()) {
    comparison.findings.push_back(
        {{Verdict::kNotComparable, Culprit::kRequest,
          fmt::format("--max-slowdown cannot judge {}: a timing is missing, a card was shared, or "
                      "no other run did the same work",
                      places_of(comparison.runs, untimed))}});
  }
}

}  // namespace lockstep::compare
