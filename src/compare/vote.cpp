#include "compare/vote.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <span>

#include "compare/grouping.h"
#include "compare/judge.h"
#include "compare/loss_curve.h"
#include "compare/ranks.h"
#include "core/statistics.h"

namespace lockstep::compare {
namespace {

// Ranks that trained together would be wrong together, so they share one vote.
constexpr int64_t kWholeVote = int64_t{1} << 32;

class Ballot {
 public:
  Ballot(const std::vector<LoadedRun>& runs, const std::string& name, bool has_baseline)
      : runs_(runs) {
    vote_.cells.resize(runs.size());
    for (size_t run = 0; run < runs.size(); ++run) {
      const LoadedModel* model = models_.emplace_back(runs[run].find(name));
      if (model != nullptr && model->fault) {
        vote_.cells[run] =
            Cell{judge_alone(*model), model->fault->excused ? Blame::kNone : Blame::kItself};
      } else if (model != nullptr && model->record.probe) {
        vote_.cells[run] = Cell{judge_alone(*model)};  // its oracle needs no vote
      } else if (model != nullptr) {
        voters_.push_back(run);
      }
    }
    weights_.resize(runs.size());
    for (const Group& ranks : trainings_among(runs, voters_)) {
      for (const size_t run : ranks) weights_[run] = kWholeVote / std::ssize(ranks);
      weights_[ranks[0]] += kWholeVote % std::ssize(ranks);
    }
    trusts_first_ = has_baseline && !voters_.empty() && voters_[0] == 0;
  }

  Vote count() {
    Group fused = voters_;
    std::erase_if(fused, [&](size_t run) { return !promises_bits(subject(run)); });
    const auto promise_of = [&](size_t run) {
      return start_of(run) + std::to_string(runs_[run].record.numerics_version.value_or(0));
    };
    for (const Group& cohort : group_by(fused, promise_of)) {
      vote_with_bits(cohort);
    }
    std::sort(vote_.bit_groups.begin(), vote_.bit_groups.end(), std::greater<>());
    std::erase_if(voters_, [&](size_t run) {
      const std::optional<Cell>& cell = vote_.cells[run];
      return cell && !is_pass(cell->judgement.verdict);
    });
    if (trusts_first_) {
      judge_against_baseline();
    } else if (!voters_.empty()) {
      judge_against(choose_typical_run());
    }
    return std::move(vote_);
  }

 private:
  Subject subject(size_t run) const { return {runs_[run].record, *models_[run]}; }

  int64_t votes_of(const Group& runs) const {
    int64_t votes = 0;
    for (const size_t run : runs) votes += weights_[run];
    return votes;
  }

  /// Equal for results that began alike.
  std::string start_of(size_t run) const {
    const RunRecord& record = runs_[run].record;
    const ModelRecord& model = models_[run]->record;
    const std::string weights = model.init_sha256.empty()
                                    ? fmt::format("{:.5g}", model.init_weight_norm)
                                    : model.init_sha256;
    return fmt::format("{} {} {} {} {} {} {} {} {} {} ", record.seed, record.steps, record.shards,
                       record.batch, record.t_len, record.precision.compute, model.n_params,
                       model.definition, weights, model.data_sha256);
  }

  void vote_with_bits(const Group& cohort) {
    auto groups = group_by(cohort, [&](size_t run) { return bits_of(*models_[run]); });
    for (const Group& group : groups) {
      vote_.bit_groups.push_back(group.size());
    }
    if (cohort.size() == 1 || (trusts_first_ && cohort[0] == 0)) {
      return;
    }
    std::ranges::stable_sort(groups, std::greater<>(),
                             [&](const Group& group) { return votes_of(group); });
    const bool majority = 2 * votes_of(groups[0]) > votes_of(cohort);
    vote_.no_majority = vote_.no_majority || !majority;
    for (size_t g = 0; g < groups.size(); ++g) {
      // Without a majority, the largest group is no more right than the next.
      const size_t rival = groups[!majority && g == 0 ? 1 : 0].front();
      for (const size_t run : groups[g]) {
        vote_.cells[run] = Cell{judge_model(subject(rival), subject(run)),
                                majority && g > 0 ? Blame::kMajority : Blame::kNone};
      }
    }
  }

  /// Among the runs that began as most did, the one whose first and late losses are nearest to
  /// the middle, so that a faulty run is not made the measure of the others.
  size_t choose_typical_run() const {
    const size_t usual = group_by(voters_, [&](size_t run) { return start_of(run); })[0][0];
    Group alike = voters_;  // the Python tool's runs record less, so `start_of` sets them apart
    std::erase_if(alike, [&](size_t run) {
      return run != usual &&
             judge_model(subject(usual), subject(run)).verdict == Verdict::kNotComparable;
    });
    std::vector<double> firsts;
    std::vector<double> lates;
    for (const size_t run : alike) {
      firsts.push_back(models_[run]->record.losses.front());
      lates.push_back(late_mean(models_[run]->record.losses));
    }
    const double first = estimate_median(firsts).median;
    const double late = estimate_median(lates).median;
    constexpr double kFirstOverLate = 1e4;  // the ratio of their tolerances
    std::vector<double> distances;
    for (size_t i = 0; i < alike.size(); ++i) {
      distances.push_back(kFirstOverLate * relative_difference(firsts[i], first) +
                          relative_difference(lates[i], late));
    }
    return alike[std::min_element(distances.begin(), distances.end()) - distances.begin()];
  }

  /// The baseline stands with its best match, and never falls.
  void judge_against_baseline() {
    vote_.typical_run = 0;
    std::optional<Cell>& own = vote_.cells[0];
    for (const size_t run : std::span(voters_).subspan(1)) {
      Judgement judgement = judge_model(subject(0), subject(run));
      const bool stands = exit_code(judgement.verdict) == 0 || judgement.left_out;
      record(run, judgement, stands ? Blame::kNone : Blame::kBaseline);
      if (stands && (!own || judgement.verdict < own->judgement.verdict)) {
        judgement.notes.clear();
        own = Cell{judgement};
      }
    }
  }

  void judge_against(size_t typical) {
    vote_.typical_run = typical;
    std::vector<std::pair<size_t, Judgement>> others;
    int64_t passed = weights_[typical];  // the typical run sides with itself
    int64_t differed = 0;
    for (const size_t run : voters_) {
      if (run != typical) {
        const Verdict verdict =
            others.emplace_back(run, judge_model(subject(typical), subject(run))).second.verdict;
        passed += is_pass(verdict) ? weights_[run] : 0;
        differed += verdict == Verdict::kDiffer ? weights_[run] : 0;
      }
    }
    const bool undecided = differed >= passed;
    vote_.no_majority = vote_.no_majority || undecided;
    for (const auto& [run, judgement] : others) {
      const bool outvoted =
          judgement.verdict == Verdict::kDiffer ? !undecided : 2 * passed > votes_of(voters_);
      const bool blamed = outvoted && !is_pass(judgement.verdict) && !judgement.left_out;
      record(run, judgement, blamed ? Blame::kMajority : Blame::kNone);
    }
    if (others.empty()) {
      return;
    }
    // The typical run stands or falls with its best match, or without a majority with its worst.
    const auto [best, worst] = std::minmax_element(
        others.begin(), others.end(),
        [](const auto& a, const auto& b) { return a.second.verdict < b.second.verdict; });
    if (!undecided) {
      Judgement own = best->second;
      own.notes.clear();
      record(typical, own, Blame::kNone);
      return;
    }
    for (const size_t run : voters_) {
      record(run, worst->second, Blame::kNone);
    }
  }

  /// A verdict from the vote on bits stands unless this one is worse.
  void record(size_t run, const Judgement& judgement, Blame blame) {
    std::optional<Cell>& cell = vote_.cells[run];
    if (!cell || (!judgement.left_out && judgement.verdict > cell->judgement.verdict)) {
      cell = Cell{judgement, blame};
    }
  }

  const std::vector<LoadedRun>& runs_;
  std::vector<const LoadedModel*> models_;  // one a run; null where the run lacks the model
  Group voters_;                            // runs against whose model nothing is known yet
  std::vector<int64_t> weights_;            // of each run's vote
  bool trusts_first_ = false;               // it is the baseline
  Vote vote_;
};

}  // namespace

Vote vote_on_model(const std::vector<LoadedRun>& runs, const std::string& name, bool has_baseline) {
  return Ballot(runs, name, has_baseline).count();
}

}  // namespace lockstep::compare
