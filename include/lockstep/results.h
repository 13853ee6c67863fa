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
};

struct Verification {
  bool passed = false;
  int64_t batch = 0;  // the sizes that were checked
  int64_t t_len = 0;
  double seconds = 0;
  std::vector<PathCheck> checks;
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
  std::optional<int64_t> launches_per_step;
  std::optional<int64_t> peak_host_bytes;
  std::optional<int64_t> peak_device_bytes;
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
};

/// The precision settings in force. The CUDA ones are empty on other devices.
struct PrecisionRecord {
  std::string tf32_requested = "torch";
  std::optional<bool> cudnn_tf32;
  std::optional<bool> matmul_tf32;
  std::optional<bool> cudnn_enabled;
  std::string note;
  std::string compute = "fp32";  // fp32, bf16 or fp16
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

/// Passes of `--repeat` or `--duration`. A pass that differs sets its model's `error`.
struct BurnInRecord {
  int64_t passes = 0;
  double seconds = 0;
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
};

/// Reads a result directory, or its `manifest.json`, ours or the Python tool's. Throws `Error`.
RunRecord read_run(const std::filesystem::path& path);

}  // namespace lockstep
