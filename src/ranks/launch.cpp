#include "ranks/launch.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <sstream>

#include "host/machine.h"
#include "lockstep/error.h"
#include "results/manifest.h"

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

std::optional<Launcher> find_launcher(const Environment& variable) {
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
  // A batch script and an interactive shell get these variables too, but are no launch: the first
  // has no step, and the second a step of one task.
  const char* tasks = is_set("SLURM_STEP_NUM_TASKS") ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS";
  const bool is_batch_script =
      is_set("SLURM_JOB_ID") && !is_set("SLURM_STEP_ID") && variable("SLURM_PROCID") == "0";
  if (is_set("SLURM_PROCID") && is_set(tasks) && variable(tasks) != "1" && !is_batch_script) {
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

}  // namespace

std::optional<Launch> read_launch(const Environment& variable, Cores cores) {
  const std::optional<Launcher> launcher = find_launcher(variable);
  if (!launcher) return std::nullopt;
  const int world_size = read_number(variable, launcher->world_size, 1, results::kMaxWorldSize);
  const int rank = read_number(variable, launcher->rank, 0, world_size - 1);
  const int local_rank = read_number(variable, launcher->local_rank, 0, world_size - 1, 0);
  const int on_host = std::max(
      local_rank + 1, launcher->ranks_on_host == nullptr
                          ? slurm_tasks_on_node(variable)
                          : read_number(variable, launcher->ranks_on_host, 1, world_size, 1));
  // A bound rank may have its cores to itself, or share a whole socket with other ranks.
  int share = std::max(cores.launcher, cores.own) / on_host;
  if (launcher->ranks_on_host == nullptr) {
    share = read_number(variable, "SLURM_CPUS_PER_TASK", 1, results::kMaxWorldSize, share);
  }
  return Launch{.rank = {launcher->name, rank, local_rank, world_size},
                .ranks_on_host = on_host,
                .cores = std::clamp(share, 1, cores.own)};
}

std::filesystem::path result_directory(const RunSettings& settings) {
  return settings.launch ? settings.out / fmt::format("rank-{}", settings.launch->rank.rank)
                         : settings.out;
}

}  // namespace ranks

std::optional<Launch> detect_launch() {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return std::string(value == nullptr ? "" : value);
  };
  return ranks::read_launch(
      variable, {.own = static_cast<int>(host::allowed_cores(::getpid()).size()),
                 .launcher = static_cast<int>(host::allowed_cores(::getppid()).size())});
}

}  // namespace lockstep
