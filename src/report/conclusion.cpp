#include "report/conclusion.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "core/text.h"

namespace lockstep::report {
namespace {

/// In the order of `Oracle`.
constexpr auto kRungs = std::to_array<RungWords>({
    {"none", "none", "trained, but nothing checked the results"},
    {"losses", "losses", "had similar losses, which is weak evidence"},
    {"float64_check", "float64_check", "passed a check against float64"},
    {"float64_check", "float64_check", "passed a check against float64"},
    {"equal_bits", "bits", "had equal bits when other ranks repeated their steps"},
    {"equal_bits", "bits", "had exact results"},
    {"second_processor", "float64_check", "matched float64 and a second processor"},
    {"equal_bits", "bits", "had equal bits in {}"},
    {"known_answer", "bits", "matched the known answers, bit for bit"},
});

/// The verdicts that the last line counts: of a fleet's runs, or else of the items.
std::vector<Verdict> counted_verdicts(const Comparison& comparison) {
  std::vector<Verdict> verdicts;
  if (comparison.layout == Layout::kFleet) {
    for (const size_t run : comparison.runs_where(&LoadedRun::asked)) {
      verdicts.push_back(comparison.rows[run].verdict);
    }
  }
  for (const ItemColumn& column : comparison.columns) {
    if (comparison.layout == Layout::kFleet || column.gravest.left_out) continue;
    verdicts.push_back(column.gravest.verdict);
  }
  return verdicts;
}

std::string counted(const Comparison& comparison, size_t count) {
  return count_of(count, comparison.layout == Layout::kFleet ? "run" : comparison.kind->noun);
}

/// A pass is as strong as its weakest item, and says what it leaves out.
std::string pass_sentence(const Comparison& comparison) {
  const auto& columns = comparison.columns;
  const Group judged =
      indices_where(columns.size(), [&](size_t i) { return !columns[i].gravest.left_out; });
  const Group asked = comparison.runs_where(&LoadedRun::asked);
  const auto phrase_of = [&](size_t i) {
    return std::string(rung_of(comparison, columns[i]).phrase);
  };
  const size_t weakest =
      std::ranges::min(judged, {}, [&](size_t i) { return columns[i].gravest.oracle; });
  const size_t count =
      those_of(judged, [&](size_t i) { return phrase_of(i) == phrase_of(weakest); }).size();
  const size_t partial = those_of(judged, [&](size_t i) {
                           return std::ranges::any_of(
                               asked, [&](size_t run) { return !comparison.rows[run].cells[i]; });
                         }).size();
  const size_t left_out = comparison.not_shared.size() + columns.size() - judged.size();
  const bool bits_alone = std::ranges::any_of(asked, [&](size_t run) {
    const Item* item = comparison.runs[run].find(columns[weakest].name);
    return item != nullptr && columns[weakest].gravest.oracle == Oracle::kEqualBits &&
           item->strongest_oracle() == Oracle::kNone;
  });
  std::string runs = comparison.runs.size() == 2
                         ? "both runs"
                         : fmt::format("all {} runs", comparison.runs.size());
  if (partial > 0) runs = "their runs";
  const std::string items = count_of(judged.size(), comparison.kind->noun);
  return fmt::format(
      "{} {}{}{}{}.", count == judged.size() ? items : fmt::format("{} of {} only", count, items),
      fmt::format(fmt::runtime(phrase_of(weakest)), runs), bits_alone ? ", unchecked" : "",
      partial > 0 ? fmt::format("; {} not in every run", partial) : "",
      left_out > 0 ? fmt::format("; {} not compared", left_out) : "");
}

}  // namespace

std::string cause_words(Verdict verdict) {
  std::string words = words_of(verdict).cause;
  std::ranges::replace(words, '_', ' ');
  return words;
}

std::string verdict_words(const Comparison& comparison, Verdict verdict) {
  if (verdict == Verdict::kAgree && comparison.runs.size() == 1) return "correct";
  const bool plainly_differ =
      comparison.layout == Layout::kPair && verdict == Verdict::kWrongResult;
  return verdict >= Verdict::kMissing && !plainly_differ ? cause_words(verdict)
                                                         : words_of(verdict).name;
}

std::string headline(const Comparison& comparison) {
  const VerdictWords& words = words_of(comparison.verdict);
  if (is_pass(comparison.verdict)) return verdict_words(comparison, comparison.verdict) + " (pass)";
  return fmt::format("{} ({})", words.name, words.exit_code == 1 ? "fail" : "no conclusion");
}

RungWords rung_of(const Comparison& comparison, const ItemColumn& column) {
  const Cell& cell = column.gravest;
  RungWords rung = kRungs.at(static_cast<size_t>(cell.oracle));
  if (!is_pass(cell.verdict)) {
    rung.rests_on = "none";
    if (comparison.kind->unchecked_phrase != nullptr)
      rung.phrase = comparison.kind->unchecked_phrase;
  } else if (const RunKind& kind = *comparison.kind; kind.rests_on != nullptr) {
    rung = {kind.rests_on, kind.rests_on, kind.pass_phrase};
  }
  if (cell.verdict == Verdict::kIdentical) rung.evidence = "bits";
  return rung;
}

std::string tally(const Comparison& comparison) {
  const std::vector<Verdict> verdicts = counted_verdicts(comparison);
  std::map<Verdict, size_t, std::greater<>> counts;
  for (const Verdict verdict : verdicts) ++counts[std::min(verdict, Verdict::kMissing)];
  std::vector<std::string> parts;
  for (const auto& [verdict, count] : counts)
    parts.push_back(fmt::format("{} {}", count, words_of(verdict).name));
  const size_t all = comparison.layout == Layout::kFleet
                         ? verdicts.size()
                         : comparison.columns.size() + comparison.not_shared.size();
  if (all > verdicts.size()) parts.push_back(fmt::format("{} left out", all - verdicts.size()));
  return (parts.empty() ? "nothing was compared" : counted(comparison, all) + ": " + join(parts)) +
         (is_failure(comparison.verdict) ? "; see the findings" : "");
}

std::string conclusion(const Comparison& comparison) {
  const Verdict verdict = comparison.verdict;
  if (!is_failure(verdict)) return pass_sentence(comparison);
  if (verdict == Verdict::kNotComparable)
    return "The runs do not belong together; see the findings.";
  const std::vector<Verdict> verdicts = counted_verdicts(comparison);
  const auto count = std::ranges::count(verdicts, verdict);
  const auto others = std::ranges::count(comparison.rows, true, &RunRow::outlier) - count;
  std::string text = "Cause: " + cause_words(verdict);
  if (verdict == Verdict::kUnreadable) {
    text = comparison.culprit == Culprit::kRequest ? "The comparison itself failed"
                                                   : "A file is absent or damaged";
  }
  if (count == 0) return text + "; see the findings.";
  return fmt::format("{}, in {} of {}{}.", text, count, counted(comparison, verdicts.size()),
                     comparison.layout == Layout::kFleet && others > 0
                         ? fmt::format("; {} more failed otherwise", others)
                         : "");
}

}  // namespace lockstep::report
