#pragma once

// One part of a run's work: a model that was trained, or a probe.

#include "records/check.h"

namespace lockstep {

/// Three digits, or all of a whole number.
std::string rate_digits(double rate);

/// How fast an item went, in its own unit.
struct Rate {
  /// What sets it. Neighbours share a link, and the host says nothing of the device.
  enum class Pace : uint8_t { kDevice, kLink, kHost };

  std::string unit = "steps/s";
  double typical = kNotMeasured;  // the median, or else `overall`
  double low = kNotMeasured;      // the median's interval, where it was sampled
  double high = kNotMeasured;
  double spread = kNotMeasured;   // of the times: their interquartile range over their median
  double overall = kNotMeasured;  // stalls included
  Pace pace = Pace::kDevice;

  /// From the seconds that one unit of work takes. Does nothing unless they are in order.
  void set_median(double seconds, double least, double most);
  /// "644 TFLOP/s", or "-".
  std::string text() const;
};

/// Times are in seconds a step.
struct Speed {
  std::vector<double> samples;  // each the mean over `steps_per_sample` consecutive steps
  int64_t steps_per_sample = 1;
  int64_t extra_samples = 0;  // how many of the last samples came from a scratch copy
  double median = kNotMeasured;
  double median_low = kNotMeasured;  // 95% confidence interval
  double median_high = kNotMeasured;
  double spread = kNotMeasured;  // interquartile range over the median
  double forward = kNotMeasured;
  double backward = kNotMeasured;
  double optimizer = kNotMeasured;
  double tokens_per_second = kNotMeasured;
  double flops_per_step = kNotMeasured;
  double flops_per_second = kNotMeasured;
  double share_of_peak = kNotMeasured;
  double peak_flops = kNotMeasured;  // what `share_of_peak` is a share of
  std::string peak_precision;        // fp32, tf32, bf16 or fp16
  double mfu = kNotMeasured;  // of a language model: its share of the card's published bf16 peak
  std::optional<int64_t> launches_per_step;
  std::optional<int64_t> peak_host_bytes;
  std::optional<int64_t> peak_device_bytes;

  std::optional<int64_t> peak_bytes() const {
    return peak_device_bytes ? peak_device_bytes : peak_host_bytes;
  }
};

/// One rank's part in a data-parallel training. Times are totals over its steps.
struct ExchangeRecord {
  int64_t shards = 0;  // that this rank computed in each step
  double compute_seconds = 0;
  double waiting_seconds = 0;  // for the slowest rank
  double exchange_seconds = 0;
  double checking_seconds = 0;
  int64_t cross_checks = 0;  // how many steps a neighbour repeated
  int64_t gradient_bytes = 0;
  double bus_bytes_per_second = kNotMeasured;         // of the median step's exchange
  double all_reduce_bytes_per_second = kNotMeasured;  // the same for the backend's own
  double tokens_per_second = kNotMeasured;            // of all ranks together
};

/// Why all the ranks of a data-parallel run gave a model up. Each of them records the same.
struct RankFault {
  std::string kind;             // gradient, sum, update, transit, all-reduce or setup
  std::optional<int64_t> step;  // from 0
  std::vector<int64_t> ranks;   // the one at fault, or those among which it lies
};

/// What an item that trained has besides. Field names are the JSON keys.
struct Training {
  std::string mixer;
  std::string definition;  // the zoo row, as the text of a JSON object
  int64_t n_params = 0;
  std::string weights_from;
  double lr = kNotMeasured;
  std::string recipe;
  int64_t steps = 0;
  double init_weight_norm = kNotMeasured;
  double final_weight_norm = kNotMeasured;
  std::vector<double> losses;
  double setup_seconds = kNotMeasured;
  double probe_mean = kNotMeasured;
  double probe_absmax = kNotMeasured;
  double probe_sum = kNotMeasured;
  std::string path;         // fused or reference
  std::string path_reason;  // why `--kernels auto` took the reference path
  bool graph = false;       // the step was replayed as a CUDA graph
  std::string init_sha256;
  std::string data_sha256;
  std::string weights_sha256;
  bool hash_only = false;  // the weights were too large to write unasked
  std::optional<Speed> speed;
  std::optional<ExchangeRecord> exchange;
  std::optional<RankFault> rank_fault;
};

struct Item {
  std::string name;
  /// It has failed exactly if this is set, whether by a check or otherwise.
  std::optional<Failure> failure = {};
  std::vector<Check> checks = {};
  Rate rate = {};
  double seconds = kNotMeasured;
  std::vector<std::string> cpu_fallbacks = {};  // MPS operators that ran on the CPU
  std::optional<Training> training = {};

  /// The messages are joined, and the gravest verdict stands.
  void fail(const Failure& more);
  /// A check that failed fails the item.
  void add(Check check);

  std::string error() const { return failure ? failure->message : ""; }
  bool is_wrong() const { return failure && failure->verdict == Verdict::kWrongResult; }
  /// Of the checks that passed.
  Oracle strongest_oracle() const;
  int64_t checked_steps() const;
  /// An empty one if it did not train.
  const Training& trained() const;

  /// Null if no check has such.
  template <typename Details>
  const Details* details() const {
    for (const Check& check : checks) {
      if (const auto* found = std::get_if<Details>(&check.details)) return found;
    }
    return nullptr;
  }
};

}  // namespace lockstep
