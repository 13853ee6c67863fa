#include "ranks/launch.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <sstream>

#include "core/text.h"
#include "host/cores.h"
#include "host/limits.h"
#include "lockstep/error.h"
#include "results/manifest_file.h"

namespace lockstep {
namespace ranks {
namespace {

/// The names of a launcher's variables.
struct Launcher {
  const char* name;
  const char* rank;
  const char* world_size;
  const char* local_rank;
  const char* ranks_on_host;  // null for srun, which lists every node's
};

std::optional<Launcher> find_launcher(const Environment& variable, bool is_surely_a_task) {
  const auto is_set = [&](const char* name) { return !variable(name).empty(); };
  // Innermost first: torchrun and mpirun are often started inside a Slurm job.
  if (is_set("RANK") && is_set("WORLD_SIZE")) {
    return Launcher{"torchrun", "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"};
  }
  if (is_set("OMPI_COMM_WORLD_RANK")) {
    return Launcher{"mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
                    "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"};
  }
  if (is_set("PMI_RANK") && is_set("MPI_LOCALRANKID")) {  // MPICH and Intel MPI
    return Launcher{"mpirun", "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"};
  }
  // A batch script and an interactive shell get these variables too, but are no launch. The first
  // has no step. The second has a step of one task, or is task 0 of `srun --pty`, whose variable
  // every srun that is typed in that shell passes on.
  const char* tasks = is_set("SLURM_STEP_NUM_TASKS") ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS";
  const bool is_batch_script = is_set("SLURM_JOB_ID") && !is_set("SLURM_STEP_ID");
  const bool is_shell = is_set("SLURM_PTY_PORT") && !is_surely_a_task;
  if (variable("SLURM_PROCID") == "0" && (is_batch_script || is_shell)) return std::nullopt;
  if (is_set("SLURM_PROCID") && is_set(tasks) && variable(tasks) != "1") {
    return Launcher{"srun", "SLURM_PROCID", tasks, "SLURM_LOCALID", nullptr};
  }
  return std::nullopt;
}

int read_number(const Environment& variable, const char* name, int64_t least, int64_t most,
                std::optional<int> if_unset = std::nullopt) {
  const std::string text = variable(name);
  if (text.empty() && if_unset) return *if_unset;
  int number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number < least || number > most) {
    throw Error(fmt::format("the launcher's variable {} is '{}', not a number from {} to {}", name,
                            text, least, most));
  }
  return number;
}

/// Slurm's list reads "2(x3),1": two tasks on each of three nodes, then one.
int slurm_tasks_on_node(const Environment& variable) {
  int node = read_number(variable, "SLURM_NODEID", 0, results::kMaxWorldSize, 0);
  const std::string of_step = variable("SLURM_STEP_TASKS_PER_NODE");
  std::istringstream list(of_step.empty() ? variable("SLURM_TASKS_PER_NODE") : of_step);
  for (std::string entry; std::getline(list, entry, ',');) {
    int tasks = 0;
    int nodes = 1;
    if (std::sscanf(entry.c_str(), "%7d(x%7d)", &tasks, &nodes) < 1) break;
    if (node < nodes) return tasks;
    node -= nodes;
  }
  return 1;
}

/// Slurm may hide from each task the GPUs of the others, so the number that a rank sees says
/// little.
std::optional<int> slurm_gpus_on_node(const Environment& variable, int tasks) {
  const int gpus = read_number(variable, "SLURM_GPUS_ON_NODE", 0, results::kMaxWorldSize, 0);
  if (!variable("SLURM_GPUS_PER_TASK").empty()) return std::max(gpus, tasks);
  return gpus > 0 ? std::optional(gpus) : std::nullopt;
}

std::string job_name(const Environment& variable, std::string_view launcher) {
  if (launcher == "mpirun") return variable("PMIX_NAMESPACE");
  if (launcher == "torchrun") {
    const std::string id = variable("TORCHELASTIC_RUN_ID");
    return id == "none" ? "" : id;
  }
  const std::string job = variable("SLURM_JOB_ID");
  return job.empty() ? "" : job + "." + variable("SLURM_STEP_ID");
}

/// Whether the task that Slurm started is this process, or else reads from no terminal.
bool is_surely_a_task(const std::string& task_pid) {
  if (task_pid == std::to_string(::getpid())) return true;
  std::error_code unknown;
  const std::string input = std::filesystem::read_symlink("/proc/" + task_pid + "/fd/0", unknown);
  return !unknown && !input.starts_with("/dev/pts/");
}

}  // namespace

std::optional<Launch> read_launch(const Environment& variable, Process process) {
  const std::optional<Launcher> launcher = find_launcher(variable, process.is_surely_a_task);
  if (!launcher) return std::nullopt;
  const int world_size = read_number(variable, launcher->world_size, 1, results::kMaxWorldSize);
  const int rank = read_number(variable, launcher->rank, 0, world_size - 1);
  const int local_rank = read_number(variable, launcher->local_rank, 0, world_size - 1, 0);
  const bool is_srun = launcher->ranks_on_host == nullptr;
  const int on_host = std::max(
      local_rank + 1, is_srun ? slurm_tasks_on_node(variable)
                              : read_number(variable, launcher->ranks_on_host, 1, world_size, 1));
  // A bound rank may have its cores to itself, or share a whole socket with other ranks.
  int share = std::max(process.launcher_cores, process.cores) / on_host;
  if (is_srun)
    share = read_number(variable, "SLURM_CPUS_PER_TASK", 1, results::kMaxWorldSize, share);
  if (process.core_quota) share = std::min(share, *process.core_quota / on_host);
  return Launch{.rank = {launcher->name, rank, local_rank, world_size},
                .ranks_on_host = on_host,
                .cores = std::clamp(share, 1, process.cores),
                .gpus_on_host = is_srun ? slurm_gpus_on_node(variable, on_host) : std::nullopt,
                .job = job_name(variable, launcher->name)};
}

std::vector<std::string> launch_warnings(const Launch& launch, int gpus_seen) {
  std::vector<std::string> warnings;
  if (gpus_seen > 0 && launch.gpus_on_host.value_or(gpus_seen) < launch.ranks_on_host) {
    warnings.push_back(
        launch.gpus_on_host
            ? fmt::format("this host has {} ranks and {} for them, so ranks are sharing one",
                          launch.ranks_on_host, count_of(*launch.gpus_on_host, "GPU"))
            : fmt::format("this host has {} ranks and this rank sees {} of its GPUs, so ranks may "
                          "be sharing one",
                          launch.ranks_on_host, gpus_seen));
  }
  // torchrun has loaded LibTorch too. What its cores were before that cannot be found out.
  const std::string binding = host::openmp_binding_variable();
  if (launch.rank.launcher == "torchrun" && !binding.empty()) {
    warnings.push_back(binding +
                       " can tie torchrun to one core, and all its ranks with it; unset it");
  }
  return warnings;
}

std::string hidden_gpus(const Launch& launch, int gpus_seen) {
  const int wanted = std::max(launch.ranks_on_host, launch.gpus_on_host.value_or(0));
  if (launch.ranks_on_host == 1 || gpus_seen >= wanted) return {};
  return fmt::format(
      "this host has {} ranks, and this one sees only {}; each needs its own and must see the "
      "others', so give srun --gpus-per-node and not --gpus-per-task",
      launch.ranks_on_host, count_of(gpus_seen, "GPU"));
}

std::filesystem::path result_directory(const std::filesystem::path& out,
                                       const std::optional<Launch>& launch) {
  return launch ? out / fmt::format("rank-{}", launch->rank.rank) : out;
}

std::optional<Launch> own_launch() {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return std::string(value == nullptr ? "" : value);
  };
  const auto cores_of = [](pid_t id) { return static_cast<int>(host::allowed_cores(id).size()); };
  return read_launch(variable, {.cores = cores_of(::getpid()),
                                .launcher_cores = cores_of(::getppid()),
                                .core_quota = host::core_quota(),
                                .is_surely_a_task = is_surely_a_task(variable("SLURM_TASK_PID"))});
}

}  // namespace ranks

std::optional<Launch> detect_launch() {
  host::settle_openmp();
  return ranks::own_launch();
}

}  // namespace lockstep
