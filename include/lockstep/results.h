#pragma once

// What a run records. Field names are the JSON keys of docs/result-format.md. A field that the
// Python tool does not write is optional or empty.

#include <cstdint>
#include <filesystem>
#include <limits>
#include <optional>
#include <string>
#include <vector>

namespace lockstep {

inline constexpr int kFormatVersion = 1;
inline constexpr double kNotMeasured = std::numeric_limits<double>::quiet_NaN();

/// The worst tensor of one layer in one phase of a check.
struct LayerError {
  std::string phase;  // forward, backward, update or repeat
  std::string layer;  // "in_proj", "layer 0", ..., "head"
  std::string tensor;
  double error_over_budget = kNotMeasured;  // passes at 1 or less; may be NaN or infinite
};

/// One path, on one set of weights, against a float64 CPU pass.
struct PathCheck {
  std::string path;     // fused or reference
  std::string weights;  // starting or trained
  std::string budget;   // fp32, tf32, bf16 or fp16
  bool passed = false;
  bool repeatable = false;  // a second pass gave the same bits
  double worst_error_over_budget = kNotMeasured;
  std::vector<LayerError> layers;  // in the order of computation
  std::optional<LayerError> first_failure;
  /// The worst tensor that is past the fixed budget only because the model magnifies rounding.
  std::optional<LayerError> conditioning = {};
};

struct Verification {
  bool passed = false;
  int64_t batch = 0;  // the sizes that were checked
  int64_t t_len = 0;
  double seconds = 0;
  std::vector<PathCheck> checks;
};

/// A fused run's losses and weights, held bit for bit to those of a witness.
struct WitnessRecord {
  std::string kind;       // "known answers" or "second processor"
  std::string processor;  // the second one, such as "the CPU with avx2 and 3 threads"
  bool passed = false;
  int64_t steps = 0;  // how many were compared, from the first
  int64_t batch = 0;  // the sizes that were compared
  int64_t t_len = 0;
  std::optional<int64_t> first_differing_step;  // from 0
  double seconds = 0;
  int64_t shards = 1;  // of each step that was compared
};

/// One of LibTorch's operators, over all its audited calls.
struct OperatorRecord {
  std::string name;  // "aten::addmm", with ".overload" if it has one
  int64_t calls = 0;
  int64_t judged = 0;                 // the others are never counted as passed
  int64_t sampled = 0;                // of those judged, how many by a sample of their rows
  double worst_share = kNotMeasured;  // of its budget; passes at 1 or less; may be infinite
  std::string not_judged;             // why, if judged < calls
};

struct AuditRecord {
  bool passed = false;
  std::vector<int64_t> steps;  // the audited steps, from 0
  double seconds = 0;
  std::vector<OperatorRecord> operators;  // by name
  std::vector<std::string> findings;      // a message for each wrong operator, earliest first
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
  std::optional<int64_t> launches_per_step;
  std::optional<int64_t> peak_host_bytes;
  std::optional<int64_t> peak_device_bytes;
};

/// One probe of a diagnosis, over all its rounds. It takes a model's place in the manifest.
struct ProbeRecord {
  std::string oracle;  // what its results were held to
  int64_t rounds = 0;
  int64_t checked = 0;   // how many values, or calls of operators
  std::string coverage;  // such as "132 of 132 multiprocessors"
  double rate = kNotMeasured;
  std::string unit;                    // of `rate`, such as "TFLOP/s"
  std::optional<int64_t> failed_seed;  // of the round that failed
  std::string command;                 // which repeats that round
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

struct ModelRecord {
  std::string name;
  std::string error;  // empty unless the model failed; what was measured before is kept
  std::string mixer;
  std::string definition;  // the zoo row, as the text of a JSON object; stored as that object
  int64_t n_params = 0;
  std::string weights_from;
  double lr = kNotMeasured;
  std::string recipe;
  int64_t steps = 0;
  double init_weight_norm = kNotMeasured;
  double final_weight_norm = kNotMeasured;
  std::vector<double> losses;  // loss_first, loss_final and loss_min are written from these
  double seconds = kNotMeasured;
  double setup_seconds = kNotMeasured;
  double steps_per_second = kNotMeasured;
  double probe_mean = kNotMeasured;
  double probe_absmax = kNotMeasured;
  double probe_sum = kNotMeasured;
  std::string path;         // fused or reference
  std::string path_reason;  // why `--kernels auto` took the reference path
  bool graph = false;       // the step was replayed as a CUDA graph
  std::string init_sha256;
  std::string data_sha256;
  std::string weights_sha256;
  std::vector<std::string> cpu_fallbacks;  // MPS operators that ran on the CPU
  std::optional<Verification> verification;
  std::optional<Speed> speed;
  // Set by `read_run`, never stored: a summary figure that is not finite or contradicts `losses`.
  std::string defect;
  bool wrong_result = false;  // `error` is about the numbers, not an exception or lack of memory
  std::optional<WitnessRecord> witness;  // a failure also sets `error`
  std::optional<AuditRecord> audit;      // so does this
  std::optional<ProbeRecord> probe;      // only in a diagnosis, which has no losses or weights
  std::optional<ExchangeRecord> exchange;
  std::optional<RankFault> rank_fault;  // it also sets `error`
};

/// Whether the model computed something wrong, as opposed to failing to run. It also knows the
/// records that have no `wrong_result`.
bool is_wrong_result(const ModelRecord& model);

/// The precision settings in force. The CUDA ones are empty on other devices.
struct PrecisionRecord {
  std::string tf32_requested = "torch";
  std::optional<bool> cudnn_tf32;
  std::optional<bool> matmul_tf32;
  std::optional<bool> cudnn_enabled;
  std::string note;
  std::string compute = "fp32";  // fp32, bf16 or fp16
};

/// A GPU's memory errors over its whole life.
struct EccCounts {
  int64_t corrected = 0;
  int64_t uncorrected = 0;
};

struct MachineRecord {
  std::string host;
  std::string cpu;
  std::string instruction_set;  // of our CPU kernels
  int64_t threads = 0;
  std::string gpu;
  std::string driver;
  std::string cudnn;
  std::optional<double> peak_flops;  // measured on the device that trained
  std::string float_mode;            // how the CPU rounded: "nearest", unless a library changed it
  std::string gpu_uuid;
  std::string gpu_pci;
  std::string gpu_serial;
  std::optional<EccCounts> ecc_before;
  std::optional<EccCounts> ecc_after;  // when the manifest was last written
  std::string unusable_gpu;            // which GPU of this host could not be used, and why
};

struct BuildRecord {
  std::string version;
  std::string git_commit;
  std::string build_type;
  std::string compiler;
};

/// This process's place under torchrun, mpirun or srun.
struct RankRecord {
  std::string launcher;
  int64_t rank = 0;
  int64_t local_rank = 0;
  int64_t world_size = 1;
};

/// Which launch a rank belongs to. Ranks of one launch that share a file system have equal records.
struct LaunchRecord {
  std::string series;  // random; the same for every launch into one directory
  int64_t number = 0;  // from 1, within the series
  std::string job;     // the launcher's own name for the launch, if it has one
};

/// A run whose ranks train each model together.
struct DataParallelRecord {
  std::string id;       // random; the same on all of its ranks
  std::string backend;  // gloo or nccl; empty with one rank
  int64_t check_every = 0;
  double timeout_seconds = 0;
};

/// Passes of `--repeat` or `--duration`. A pass that differs sets its model's `error`.
struct BurnInRecord {
  int64_t passes = 0;
  double seconds = 0;
  int64_t repeat = 0;  // these two as requested
  double duration_seconds = 0;
  int64_t libtorch_steps = 0;  // that each pass also trains a fused model on the reference path
};

/// Why a run ended before its work was done, and where it was.
struct StopRecord {
  std::string cause;    // timeout, signal, crash, unusable_gpu or lost_rank
  std::string message;  // all of this record in words
  std::string model;    // empty before the first
  int64_t pass = 0;
  int64_t steps_done = 0;
  double seconds = 0;       // since the program started
  double idle_seconds = 0;  // since it last made progress
};

/// A failure of another host or card, whose run this one replaced in its directory.
struct EarlierFailure {
  std::string host;
  std::string gpu_uuid;
  std::string run_id;
  std::string started;
  std::string cause;  // "wrong result", "hung" or "unfinished"
  std::string model;  // empty if the run as a whole failed
  std::string error;
};

struct SkippedProbe {
  std::string name;
  std::string reason;
};

/// What a GPU's sensors said at one moment of a diagnosis.
struct SensorReading {
  double seconds = 0;  // since the program started
  std::string probe;   // that was running
  double watts = kNotMeasured;
  double celsius = kNotMeasured;
  double clock_mhz = kNotMeasured;
  double memory_clock_mhz = kNotMeasured;
  std::vector<std::string> throttled_by;
};

struct DiagnosisRecord {
  double seconds_allowed = 0;
  double seconds = 0;
  int64_t rounds = 0;  // round r, from 0, has the run's seed plus r
  double power_limit_watts = kNotMeasured;
  std::vector<SkippedProbe> skipped;  // those that this device cannot run
  std::vector<SensorReading> readings;
};

struct RunRecord {
  int format_version = kFormatVersion;  // 0: written by the Python tool
  std::optional<int> numerics_version;
  std::string device;
  std::string device_name;
  std::string platform;
  std::optional<std::string> python;  // null in our runs
  std::string torch;
  std::optional<std::string> torch_cuda;
  std::string torch_dimensions;
  int64_t seed = 0;
  PrecisionRecord precision;
  int64_t steps = 0;
  int64_t batch = 0;
  int64_t t_len = 0;
  std::optional<bool> complete;
  std::vector<std::string> requested;
  std::string size;            // small, medium, large or custom
  std::string kernels;         // auto, fused or reference, as requested
  std::optional<bool> graph;   // as requested
  std::optional<bool> verify;  // as requested
  std::string init_directory;  // `--init` as given; empty without it
  std::string started;         // UTC, ISO 8601
  MachineRecord machine;
  BuildRecord build;
  std::optional<RankRecord> rank;
  std::optional<BurnInRecord> burn_in;
  std::vector<std::string> warnings;  // what may have spoilt the timings; failures since resumed
  std::vector<ModelRecord> models;
  std::string run_id;  // random; `--resume` keeps it, so two runs that share it are copies
  double started_unix = kNotMeasured;  // `started` in seconds since 1970, with their fraction
  std::string device_requested;        // `--device` as given; empty for the best present
  std::optional<int64_t> audit_steps;  // as requested
  std::optional<LaunchRecord> launch;
  std::optional<StopRecord> stop;
  std::vector<EarlierFailure> earlier_failures;
  std::optional<DiagnosisRecord> diagnosis;  // written by `diagnose`, whose `models` are probes
  int64_t shards = 1;
  std::optional<DataParallelRecord> data_parallel;
};

/// Reads a result directory, or its `manifest.json`, ours or the Python tool's. Throws `Error`.
RunRecord read_run(const std::filesystem::path& path);

}  // namespace lockstep
