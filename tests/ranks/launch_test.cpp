#include "ranks/launch.h"

#include <gtest/gtest.h>

#include <map>
#include <thread>

#include "core/text.h"
#include "ranks/rank_board.h"
#include "support/scratch_directory.h"
#include "support/text_assertions.h"

namespace lockstep::ranks {
namespace {

using Variables = std::map<std::string, std::string>;

std::optional<Launch> read(Variables variables, Process process = {16, 16}) {
  return read_launch([&](const char* name) { return variables[name]; }, process);
}

/// "launcher rank/world local/on_host cores", or "none".
std::string launch_of(const Variables& variables, Process process = {16, 16}) {
  const auto launch = read(variables, process);
  if (!launch) return "none";
  const auto text = [](int64_t number) { return std::to_string(number); };
  return launch->rank.launcher + " " + text(launch->rank.rank) + "/" +
         text(launch->rank.world_size) + " " + text(launch->rank.local_rank) + "/" +
         text(launch->ranks_on_host) + " " + text(launch->cores);
}

Variables open_mpi_variables() {
  return {{"OMPI_COMM_WORLD_RANK", "5"},
          {"OMPI_COMM_WORLD_SIZE", "8"},
          {"OMPI_COMM_WORLD_LOCAL_RANK", "1"},
          {"OMPI_COMM_WORLD_LOCAL_SIZE", "4"}};
}

Variables srun_variables() {
  return {{"SLURM_JOB_ID", "7"},  {"SLURM_STEP_ID", "0"},
          {"SLURM_NTASKS", "64"}, {"SLURM_STEP_NUM_TASKS", "14"},
          {"SLURM_PROCID", "13"}, {"SLURM_LOCALID", "1"},
          {"SLURM_NODEID", "3"},  {"SLURM_STEP_TASKS_PER_NODE", "4(x3),2"}};
}

TEST(Launch, ReadsEachLauncher) {
  EXPECT_EQ(launch_of({}), "none");
  EXPECT_EQ(launch_of(open_mpi_variables()), "mpirun 5/8 1/4 4");
  EXPECT_EQ(launch_of(srun_variables()), "srun 13/14 1/2 8");
  EXPECT_EQ(launch_of({{"PMI_RANK", "2"},
                       {"PMI_SIZE", "3"},
                       {"MPI_LOCALRANKID", "2"},
                       {"MPI_LOCALNRANKS", "3"}}),
            "mpirun 2/3 2/3 5");
}

TEST(Launch, TheInnerLauncherWins) {
  Variables variables = srun_variables();
  variables.insert(
      {{"RANK", "9"}, {"WORLD_SIZE", "32"}, {"LOCAL_RANK", "1"}, {"LOCAL_WORLD_SIZE", "8"}});
  EXPECT_EQ(launch_of(variables), "torchrun 9/32 1/8 2");
}

TEST(Launch, ASlurmScriptOrShellIsNoLaunch) {
  Variables script = {{"SLURM_JOB_ID", "7"}, {"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "8"}};
  EXPECT_EQ(launch_of(script), "none");
  script.insert({{"SLURM_STEP_ID", "4294967290"}, {"SLURM_STEP_NUM_TASKS", "1"}});
  EXPECT_EQ(launch_of(script), "none");
}

TEST(Launch, SharesOutTheCoresHoweverRanksAreBound) {
  EXPECT_EQ(launch_of(open_mpi_variables(), {.cores = 1, .launcher_cores = 16}),
            "mpirun 5/8 1/4 1");
  EXPECT_EQ(launch_of(open_mpi_variables(), {.cores = 8, .launcher_cores = 16}),
            "mpirun 5/8 1/4 4");
  EXPECT_EQ(launch_of(open_mpi_variables(), {.cores = 2, .launcher_cores = 2}), "mpirun 5/8 1/4 1");
  Variables variables = srun_variables();
  variables["SLURM_CPUS_PER_TASK"] = "3";
  EXPECT_EQ(launch_of(variables), "srun 13/14 1/2 3");
}

TEST(Launch, TheShellOfSrunIsNoLaunchButAnSrunInItIs) {
  Variables variables = srun_variables();
  variables["SLURM_PTY_PORT"] = "40405";
  EXPECT_EQ(launch_of(variables), "srun 13/14 1/2 8");
  variables["SLURM_PROCID"] = "0";
  EXPECT_EQ(launch_of(variables), "none");
  EXPECT_EQ(launch_of(variables, {16, 16, std::nullopt, true}), "srun 0/14 1/2 8");
}

TEST(Launch, RanksShareTheirContainersQuota) {
  EXPECT_EQ(launch_of(open_mpi_variables(), {64, 64, 8}), "mpirun 5/8 1/4 2");
  EXPECT_EQ(launch_of(open_mpi_variables(), {64, 64, 2}), "mpirun 5/8 1/4 1");
  EXPECT_EQ(launch_of(open_mpi_variables(), {8, 8, 64}), "mpirun 5/8 1/4 2");
}

TEST(Launch, WarnsOfASharedGpuByWhatSlurmGaveTheWholeStep) {
  const auto warnings = [](const Variables& own, int gpus_seen) {
    Variables variables = srun_variables();
    variables["SLURM_NODEID"] = "0";  // with four tasks
    variables.insert(own.begin(), own.end());
    return join(launch_warnings(read(variables).value_or(Launch()), gpus_seen));
  };
  // --gres=gpu:1, --gres=gpu:4, --gpus-per-task=1 and --gpus-per-task=2
  EXPECT_TRUE(testing::contains(warnings({{"SLURM_GPUS_ON_NODE", "1"}}, 1), "4 ranks and 1 GPU"));
  EXPECT_EQ(warnings({{"SLURM_GPUS_ON_NODE", "4"}}, 4), "");
  EXPECT_EQ(warnings({{"SLURM_GPUS_ON_NODE", "4"}}, 1), "");
  EXPECT_EQ(warnings({{"SLURM_GPUS_ON_NODE", "8"}}, 2), "");
  EXPECT_EQ(warnings({{"SLURM_GPUS_PER_TASK", "volta:2"}}, 2), "");
  EXPECT_TRUE(testing::contains(warnings({}, 2), "may be sharing"));
  EXPECT_EQ(warnings({{"SLURM_GPUS_ON_NODE", "1"}}, 0), "");
}

TEST(Launch, KnowsWhenTheCardsOfOtherRanksMayBeHidden) {
  const auto hidden = [](const Variables& own, int gpus_seen) {
    Variables variables = own;
    variables.merge(srun_variables());  // with two tasks on this node
    return hidden_gpus(read(variables).value_or(Launch()), gpus_seen);
  };
  EXPECT_TRUE(testing::contains(hidden({{"SLURM_GPUS_PER_TASK", "1"}}, 1), "--gpus-per-node"));
  EXPECT_NE(hidden({{"SLURM_GPUS_PER_TASK", "2"}, {"SLURM_GPUS_ON_NODE", "4"}}, 2), "");
  EXPECT_EQ(hidden({{"SLURM_GPUS_ON_NODE", "2"}}, 2), "");
  EXPECT_EQ(hidden({{"SLURM_GPUS_PER_TASK", "1"},
                    {"SLURM_STEP_TASKS_PER_NODE", "1(x14)"},
                    {"SLURM_LOCALID", "0"}},
                   1),
            "");
}

TEST(Launch, KnowsTheLaunchersNameForIt) {
  const auto job = [](const Variables& variables) {
    return read(variables).value_or(Launch()).job;
  };
  EXPECT_EQ(job(srun_variables()), "7.0");
  Variables variables = open_mpi_variables();
  variables["PMIX_NAMESPACE"] = "prte@1";
  EXPECT_EQ(job(variables), "prte@1");
  variables.insert({{"RANK", "0"}, {"WORLD_SIZE", "2"}, {"TORCHELASTIC_RUN_ID", "none"}});
  EXPECT_EQ(job(variables), "");
}

TEST(Launch, NamesAVariableThatMakesNoSense) {
  for (const char* rank : {"8", "-1", "1x", "../up"}) {
    Variables variables = open_mpi_variables();
    variables["OMPI_COMM_WORLD_RANK"] = rank;
    EXPECT_TRUE(testing::fails_with("OMPI_COMM_WORLD_RANK", [&] { launch_of(variables); })) << rank;
  }
}

RankBoard board_of(const testing::ScratchDirectory& out, int rank,
                   std::chrono::milliseconds patience = std::chrono::hours(1)) {
  return {out.path(), {"srun", rank, rank, 2}, patience};
}

TEST(RankBoard, WaitsForARankFromBeforeItsStartToItsEnd) {
  const testing::ScratchDirectory out;
  RankBoard failed = board_of(out, 0);
  EXPECT_TRUE(failed.others_may_be_running());
  RankBoard other = board_of(out, 1);
  EXPECT_TRUE(failed.others_may_be_running());
  other.post(/*ended=*/true);
  EXPECT_FALSE(failed.others_may_be_running());
}

TEST(RankBoard, IsNotMisledByAnEarlierLaunch) {
  const testing::ScratchDirectory out;
  board_of(out, 1).post(/*ended=*/true);
  const std::filesystem::path post = out / ".ranks/1";
  last_write_time(post, last_write_time(post) - std::chrono::seconds(5));
  EXPECT_TRUE(board_of(out, 0).others_may_be_running());
}

TEST(RankBoard, GivesUpOnASilentRankButNotOnASlowOne) {
  const testing::ScratchDirectory out;
  constexpr auto kPatience = std::chrono::milliseconds(500);
  RankBoard failed = board_of(out, 0, kPatience);
  RankBoard other = board_of(out, 1);
  std::this_thread::sleep_for(kPatience * 1.1);
  other.post(/*ended=*/false);
  EXPECT_TRUE(failed.others_may_be_running());
  std::this_thread::sleep_for(kPatience * 1.1);
  EXPECT_FALSE(failed.others_may_be_running());
}

}  // namespace
}  // namespace lockstep::ranks
