#include "results/evidence.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/text.h"
#include "results/known_answers.h"

namespace lockstep::results {
namespace {

std::string sizes_if_shrunk(const RunRecord& run, int64_t batch, int64_t t_len) {
  if (batch == run.batch && t_len == run.t_len) return {};
  return fmt::format(" (shrunk to batch {}, t_len {})", batch, t_len);
}

std::string witness_text(const RunRecord& run, const WitnessRecord& witness) {
  if (witness.kind == kKnownAnswers) return "the known answers";
  return fmt::format(
      "a second processor for {}{}{}", count_of(witness.steps, "step"),
      witness.shards == run.shards ? "" : " of only " + count_of(witness.shards, "shard"),
      sizes_if_shrunk(run, witness.batch, witness.t_len));
}

std::string float64_text(const RunRecord& run, const Verification& verification) {
  const bool conditioned = std::ranges::any_of(
      verification.checks, [](const PathCheck& check) { return check.conditioning.has_value(); });
  return fmt::format("float64{}{}", conditioned ? " as far as this model's rounding allows" : "",
                     sizes_if_shrunk(run, verification.batch, verification.t_len));
}

std::string audit_text(const AuditRecord& audit) {
  int64_t unjudged = 0;
  for (const OperatorRecord& op : audit.operators) unjudged += op.calls - op.judged;
  const bool sampled =
      std::ranges::any_of(audit.operators, [](const OperatorRecord& op) { return op.sampled > 0; });
  return fmt::format("; operators audited{}{}", sampled ? ", large ones by sample" : "",
                     unjudged > 0 ? ", but for " + count_of(unjudged, "call") : "");
}

}  // namespace

std::string evidence_text(const RunRecord& run, const ModelRecord& model) {
  if (!model.error.empty() || is_wrong_result(model)) return "FAILED";
  std::vector<std::string> held_to;
  if (model.witness) held_to.push_back(witness_text(run, *model.witness));
  if (model.verification) held_to.push_back(float64_text(run, *model.verification));
  if (held_to.empty()) return "not checked";
  return "ok: matches " + join(held_to, " and ") + (model.audit ? audit_text(*model.audit) : "");
}

}  // namespace lockstep::results
