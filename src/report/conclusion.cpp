#include "report/conclusion.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "compare/probes.h"
#include "core/text.h"

namespace lockstep::report {
namespace {

/// From the weakest.
enum class Basis : uint8_t {
  kNone,
  kLosses,
  kUncheckedBits,
  kFloat64,
  kWitness,
  kBits,
  kKnown,
  kProbe
};

struct BasisWords {
  const char* key;
  const char* phrase;  // {} is "both runs" or "all 8 runs"
};

constexpr std::array<BasisWords, 8> kBasisWords = {{
    {"none", "trained, but nothing checked the results"},
    {"losses", "had similar losses, which is weak evidence"},
    {"equal_bits", "had equal bits in {}, unchecked"},
    {"float64_check", "passed a check against float64"},
    {"second_processor", "matched float64 and a second processor"},
    {"equal_bits", "had equal bits in {}"},
    {"known_answer", "matched the known answers, bit for bit"},
    {"probe", "passed in every round"},
}};

Basis basis_of(const Comparison& comparison, const ModelOutcome& outcome) {
  const auto in_every_run = [&](auto holds) {
    return std::ranges::all_of(comparison.runs, [&](const LoadedRun& run) {
      const LoadedModel* model = run.find(outcome.name);
      return model == nullptr || holds(*model);
    });
  };
  if (!is_pass(outcome.judgement.verdict)) {
    return Basis::kNone;
  }
  if (outcome.judgement.evidence == compare::Evidence::kProbe) {
    return Basis::kProbe;
  }
  if (in_every_run([](const LoadedModel& model) { return model.known; })) {
    return Basis::kKnown;
  }
  const bool checked = in_every_run([](const LoadedModel& model) { return model.checked; });
  if (outcome.judgement.verdict == Verdict::kIdentical) {
    return checked ? Basis::kBits : Basis::kUncheckedBits;
  }
  if (!checked) {
    return Basis::kLosses;
  }
  const bool witnessed =
      in_every_run([](const LoadedModel& model) { return model.record.witness.has_value(); });
  return witnessed ? Basis::kWitness : Basis::kFloat64;
}

/// A pass is as strong as its weakest model.
std::string pass_sentence(const Comparison& comparison) {
  std::vector<Basis> bases;
  size_t left_out = comparison.not_shared.size();
  for (const ModelOutcome& model : comparison.models) {
    if (model.judgement.left_out) {
      ++left_out;
    } else {
      bases.push_back(basis_of(comparison, model));
    }
  }
  const Basis weakest = std::ranges::min(bases);
  const auto count = std::ranges::count(bases, weakest);
  const bool all_have_all = std::ranges::all_of(comparison.run_outcomes, [](const JudgedRun& run) {
    return std::ranges::all_of(run.cells, [](const auto& cell) { return cell.has_value(); });
  });
  std::string runs = comparison.runs.size() == 2
                         ? "both runs"
                         : fmt::format("all {} runs", comparison.runs.size());
  runs = all_have_all ? runs : "the runs that have them";
  const std::string models = count_of(bases.size(), row_noun(comparison));
  return fmt::format(
      "{} {}{}.", count == std::ssize(bases) ? models : fmt::format("{} of {} only", count, models),
      fmt::format(fmt::runtime(kBasisWords.at(static_cast<size_t>(weakest)).phrase), runs),
      left_out > 0 ? fmt::format("; {} not compared", left_out) : "");
}

/// ", in 2 of 16 models", or of a fleet's runs. Empty if the verdict comes from neither.
std::string extent(const Comparison& comparison) {
  const auto shares_it = [&](const Finding& finding) {
    return finding.verdict == comparison.verdict && cause_of(finding) == comparison.cause;
  };
  const bool fleet = comparison.mode == Mode::kFleet;
  const auto count =
      fleet ? std::ranges::count_if(comparison.run_outcomes, shares_it, &JudgedRun::finding)
            : std::ranges::count_if(comparison.models, [&](const ModelOutcome& model) {
                return shares_it(finding_of(model.judgement));
              });
  const std::string whole = fleet ? count_of(comparison.runs.size(), "run")
                                  : count_of(comparison.models.size(), row_noun(comparison));
  const auto others =
      std::ranges::count(comparison.run_outcomes, true, &JudgedRun::outlier) - count;
  return count == 0
             ? ""
             : fmt::format(
                   ", in {} of {}{}", count, whole,
                   fleet && others > 0 ? fmt::format("; {} more failed otherwise", others) : "");
}

}  // namespace

std::string cause_words(Cause cause) {
  std::string words(name_of(cause));
  std::ranges::replace(words, '_', ' ');
  return words;
}

std::string verdict_words(const Comparison& comparison, const Finding& finding) {
  if (finding.verdict == Verdict::kAgree && comparison.runs.size() == 1) {
    return "correct";
  }
  const bool plainly_differ =
      comparison.mode == Mode::kPair && finding.cause == Cause::kWrongResult;
  return finding.verdict == Verdict::kDiffer && !plainly_differ
             ? cause_words(finding.cause)
             : std::string(name_of(finding.verdict));
}

std::string headline(const Comparison& comparison) {
  const Verdict verdict = comparison.verdict;
  if (is_pass(verdict)) {
    return verdict_words(comparison, {verdict, ""}) + " (pass)";
  }
  return fmt::format("{} ({})", name_of(verdict),
                     exit_code(verdict) == 1 ? "fail" : "no conclusion");
}

std::string_view rests_on(const Comparison& comparison, const ModelOutcome& model) {
  return kBasisWords.at(static_cast<size_t>(basis_of(comparison, model))).key;
}

std::string conclusion(const Comparison& comparison) {
  if (exit_code(comparison.verdict) == 0) {
    return pass_sentence(comparison);
  }
  std::string why = "Cause: " + cause_words(comparison.cause);
  if (comparison.verdict == Verdict::kSlower) {
    why += ", past --max-slowdown";
  } else if (comparison.verdict == Verdict::kUnreadable) {
    why = "A file is absent or damaged";
  } else if (comparison.verdict == Verdict::kNotComparable) {
    why = "The runs do not belong together";
  }
  const std::string where = extent(comparison);
  return why + (where.empty() || comparison.cause == Cause::kNone ? "; see above" : where) + '.';
}

}  // namespace lockstep::report
