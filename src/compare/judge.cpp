#include "compare/judge.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "compare/loss_curve.h"
#include "compare/loss_evidence.h"
#include "core/mixer_traits.h"
#include "host/float_mode.h"

namespace lockstep::compare {
namespace {

// One seed's weights differ between processors in their last bits, and their norm by far less than
// this. Other seeds' norms differ by about 1e-3.
constexpr double kSameNorm = 1e-5;

bool both_recorded_and_unequal(const std::string& left, const std::string& right) {
  return !left.empty() && !right.empty() && left != right;
}

bool measurably_apart(double left, double right, double tolerance) {
  return relative_difference(left, right) > tolerance;  // false if either was not recorded
}

/// Starting weights and batches are computed too, so another rounding mode changes them.
std::optional<std::string> different_rounding(const RunRecord& left, const RunRecord& right) {
  if (left.machine.float_mode == right.machine.float_mode) return std::nullopt;
  for (const std::string& mode : {left.machine.float_mode, right.machine.float_mode}) {
    if (!mode.empty() && mode != host::kUsualFloatMode) return host::blame_float_mode(mode);
  }
  return std::nullopt;
}

std::optional<std::string> different_start(const Subject& left, const Subject& right) {
  const ModelRecord& a = left.model.record;
  const ModelRecord& b = right.model.record;
  if (left.run.seed != right.run.seed) {
    return fmt::format("the runs have different seeds: {} and {}", left.run.seed, right.run.seed);
  }
  if (left.run.steps != right.run.steps) {
    return fmt::format("the runs have different steps: {} and {}", left.run.steps, right.run.steps);
  }
  if (left.run.precision.compute != right.run.precision.compute) {
    return fmt::format("runs of different precision, {} and {}, are compared for speed only",
                       left.run.precision.compute, right.run.precision.compute);
  }
  if (measurably_apart(a.lr, b.lr, 1e-6)) {
    return fmt::format("the learning rates are different: {} and {}", a.lr, b.lr);
  }
  if (both_recorded_and_unequal(a.init_sha256, b.init_sha256) ||
      measurably_apart(a.init_weight_norm, b.init_weight_norm, kSameNorm)) {
    return different_rounding(left.run, right.run)
        .value_or("the starting weights are different; give both runs the same --init");
  }
  if (both_recorded_and_unequal(a.data_sha256, b.data_sha256)) {
    return different_rounding(left.run, right.run)
        .value_or(
            "the batches are different (data_sha256), though the seed and sizes are the same");
  }
  return std::nullopt;
}

/// The Python tool leaves the signs of S4's eigenvectors to LAPACK, so one seed gives it different
/// starting weights on different systems. They have the same norm, and it records no hash of them.
std::optional<Judgement> judge_s4_signs(const Subject& left, const Subject& right) {
  const ModelRecord& a = left.model.record;
  const ModelRecord& b = right.model.record;
  const bool is_s4 = mixer_traits(a.mixer).start_depends_on_lapack ||
                     mixer_traits(b.mixer).start_depends_on_lapack;
  if (!is_s4 || (!a.init_sha256.empty() && !b.init_sha256.empty()) ||
      first_losses_agree(left, right)) {
    return std::nullopt;
  }
  Judgement judgement;
  const auto used_init = [](const ModelRecord& model) {
    return model.weights_from == "loaded" || model.weights_from == "written";
  };
  if (used_init(a) && used_init(b)) {
    judgement.reason =
        "the first losses are apart. The Python tool builds different S4 starting weights on "
        "different systems, which explains it unless both runs had the same --init files; if they "
        "had, one device is wrong";
    return judgement;
  }
  judgement.reason =
      "the starting weights are different: the Python tool's S4 rows depend on its system's "
      "LAPACK. Give both runs the same --init";
  judgement.left_out = late_losses_agree(left, right);
  return judgement;
}

/// Equal weights must give the same output on the probe: to the bit where bits are promised, and
/// otherwise within any format's rounding.
Judgement judge_equal_weights(const ModelRecord& a, const ModelRecord& b, bool bits_promised) {
  const double tolerance = bits_promised ? 0 : 0.05;
  for (const auto figure :
       {&ModelRecord::probe_mean, &ModelRecord::probe_absmax, &ModelRecord::probe_sum}) {
    const double scale = std::max({std::abs(a.*figure), a.probe_absmax, b.probe_absmax});
    const bool recorded = !std::isnan(a.*figure) || !std::isnan(b.*figure);
    if (recorded && !(std::abs(a.*figure - b.*figure) <= tolerance * scale)) {
      return {Verdict::kDiffer, Evidence::kBits,
              fmt::format(
                  "the trained weights are equal, but their output on the probe is not: {} and {}",
                  a.*figure, b.*figure)};
    }
  }
  return {Verdict::kIdentical, Evidence::kBits, "every loss and the final weights have equal bits"};
}

Judgement judge_required_bits(const LoadedModel& left, const LoadedModel& right) {
  Judgement judgement = {Verdict::kDiffer, Evidence::kBits,
                         "fused runs must have equal bits, but "};
  judgement.first_unequal_step = first_step_beyond(left.record.losses, right.record.losses, 0);
  if (judgement.first_unequal_step) {
    judgement.reason +=
        fmt::format("the losses first differ at step {}", *judgement.first_unequal_step);
  } else if (left.weights_hash.empty() || right.weights_hash.empty()) {
    return {Verdict::kNotComparable, Evidence::kNone,
            "the losses are equal, but a run has neither final weights nor their hash"};
  } else {
    judgement.reason += fmt::format(
        "the final weights differ, though the losses are equal up to the last, at step {}",
        left.record.losses.size() - 1);
  }
  return judgement;
}

}  // namespace

std::optional<std::string> different_work(const Subject& left, const Subject& right) {
  const ModelRecord& a = left.model.record;
  const ModelRecord& b = right.model.record;
  if (a.probe.has_value() != b.probe.has_value()) {
    return "one run is a diagnosis, and the other a training";
  }
  if (left.run.batch != right.run.batch || left.run.t_len != right.run.t_len) {
    return fmt::format("the runs have different sizes: batch {}, t_len {} and batch {}, t_len {}",
                       left.run.batch, left.run.t_len, right.run.batch, right.run.t_len);
  }
  if (left.run.shards != right.run.shards) {
    return fmt::format("the runs have different --shards: {} and {}", left.run.shards,
                       right.run.shards);
  }
  // The Python tool records no definitions, and has only the small zoo.
  const auto is_small = [](const RunRecord& run) {
    return run.size.empty() || run.size == "small";
  };
  const bool both_defined = !a.definition.empty() && !b.definition.empty();
  if (both_defined ? a.definition != b.definition : is_small(left.run) != is_small(right.run)) {
    return "the model's definitions are different (--size or --zoo)";
  }
  if (a.n_params != b.n_params) {
    return fmt::format("the model's definitions are different: {} and {} parameters", a.n_params,
                       b.n_params);
  }
  return std::nullopt;
}

bool promises_bits(const Subject& subject) {
  return subject.model.record.path == "fused" && subject.run.numerics_version;
}

Judgement judge_model(const Subject& left, const Subject& right) {
  if (left.model.record.probe && right.model.record.probe) {
    return judge_alone(left.model);  // each has passed, whatever its seed
  }
  for (const auto& obstacle : {different_work(left, right), different_start(left, right)}) {
    if (obstacle) {
      return {Verdict::kNotComparable, Evidence::kNone, *obstacle};
    }
  }
  const LoadedModel& a = left.model;
  const LoadedModel& b = right.model;
  const bool both_fused = promises_bits(left) && promises_bits(right);
  const bool bits_promised = both_fused && left.run.numerics_version == right.run.numerics_version;
  if (a.record.losses == b.record.losses && !a.weights_hash.empty() &&
      a.weights_hash == b.weights_hash) {
    return judge_equal_weights(a.record, b.record, bits_promised);
  }
  if (bits_promised) {
    return judge_required_bits(a, b);
  }
  if (auto judgement = judge_s4_signs(left, right)) {
    return *judgement;
  }
  const bool both_checked = a.checked && b.checked;
  Judgement judgement = judge_losses(left, right, both_checked);
  if (both_checked && judgement.verdict == Verdict::kAgree) {
    judgement.evidence = Evidence::kFloat64Check;
    judgement.reason = "each run passed its own float64 check, and the losses bear that out";
  } else if (both_checked) {
    judgement.reason += ", although each run passed its own float64 check";
  }
  if (both_fused) {
    judgement.notes.emplace_back("equal bits are not required across different numerics_versions");
  }
  return judgement;
}

Judgement judge_alone(const LoadedModel& model) {
  if (model.fault) {
    return {.verdict = model.fault->verdict,
            .reason = model.fault->reason,
            .first_unequal_step = model.first_wrong_step,
            .cause = model.fault->cause};
  }
  if (model.record.probe) {
    return {Verdict::kAgree, Evidence::kProbe, "passed against " + model.record.probe->oracle};
  }
  if (model.known) {
    return {Verdict::kAgree, model.checked ? Evidence::kFloat64Check : Evidence::kBits,
            fmt::format("every loss and the final weights are the known answer, bit for bit{}",
                        model.checked ? ", and it passed the float64 check" : "")};
  }
  if (model.checked) {
    return {Verdict::kAgree, Evidence::kFloat64Check, "passed the float64 check"};
  }
  return {Verdict::kUnchecked, Evidence::kNone,
          "trained without a float64 check, so nothing says that the results are right"};
}

}  // namespace lockstep::compare
