#pragma once

// Running under torchrun, mpirun or srun.

#include <cstdint>
#include <optional>
#include <string>

namespace lockstep {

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

/// This process's place among those that a launcher started.
struct Launch {
  RankRecord rank;
  int ranks_on_host = 1;
  int cores = 1;                         // this rank's share
  std::optional<int> gpus_on_host = {};  // for all of its ranks, if the launcher says
  std::string job = {};                  // the launcher's own name for this launch, if it has one
  std::optional<LaunchRecord> record = {};  // if not set, `run_zoo` agrees on it with the others
};

/// Reads the variables of torchrun, mpirun or srun. Throws `Error` if they make no sense.
std::optional<Launch> detect_launch();

}  // namespace lockstep
