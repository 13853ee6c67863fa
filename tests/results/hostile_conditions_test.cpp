// Writing results while the process is killed, the disk fills or the directory is read-only.

#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <functional>
#include <random>
#include <utility>

#include "checkpoint/checkpoint.h"
#include "results/manifest_file.h"
#include "results/run_directory.h"
#include "support/sample_run.h"
#include "support/scratch_directory.h"
#include "support/text_assertions.h"

namespace lockstep::results {
namespace {

namespace fs = std::filesystem;
using testing::fails_with;
using testing::ScratchDirectory;

pid_t start_child(const std::function<bool()>& work) {
  const pid_t child = ::fork();
  if (child < 0) {
    throw std::runtime_error("cannot fork");
  }
  if (child == 0) {
    try {
      ::_exit(work() ? 0 : 1);
    } catch (const std::exception&) {
      ::_exit(2);
    }
  }
  return child;
}

int wait_for(pid_t child) {
  int status = -1;
  ::waitpid(child, &status, 0);
  return status;
}

/// Writes a run in the order that training does.
void write_run(const fs::path& out) {
  const Weights weights = testing::sample_weights();
  Manifest run = testing::sample_run().read();
  const std::vector<Item> models = std::exchange(run.items, {});
  RunDirectory directory(out, false);
  directory.write_manifest(run);
  for (const Item& model : models) {
    directory.write_model(model, &weights);
    run.items.push_back(model);
    directory.write_manifest(run);
  }
}

void expect_whole_run(const fs::path& directory) {
  for (const ModelRecord& model : read_run(directory).models) {
    EXPECT_EQ(weights_sha256(checkpoint::read_weights(directory / model.name / kWeightsFile)),
              model.weights_sha256);
  }
}

TEST(HostileConditions, AKillAtAnyMomentLeavesWholeRunsAndNoLock) {
  const ScratchDirectory out;
  std::mt19937 generator(7);
  for (int round = 0; round < 40; ++round) {
    const pid_t child = start_child([&]() -> bool {
      while (true) {
        write_run(out.path());
      }
    });
    ::usleep(generator() % 10'000);
    ::kill(child, SIGKILL);
    int status = wait_for(child);  // the macro takes its address on macOS
    ASSERT_TRUE(WIFSIGNALED(status)) << "the child gave up on what the last one left";
    if (fs::exists(out / kManifestFile)) {
      expect_whole_run(out.path());
    }
  }
  write_run(out.path());
  write_run(out.path());
  for (const fs::directory_entry& earlier : fs::directory_iterator(out / ".previous")) {
    expect_whole_run(earlier.path());
  }
  for (const auto& [name, contents] : testing::files_below(out.path())) {
    EXPECT_FALSE(name.ends_with(io::kPartialFileSuffix)) << name;
  }
}

TEST(HostileConditions, AWriteThatRunsOutOfRoomKeepsTheOldFile) {
  const ScratchDirectory out;
  io::write_file_atomically(out / "file", "old");
  const pid_t child = start_child([&]() -> bool {
    const rlimit room = {100, 100};
    return std::signal(SIGXFSZ, SIG_IGN) != SIG_ERR && ::setrlimit(RLIMIT_FSIZE, &room) == 0 &&
           fails_with("/file: ",
                      [&] { io::write_file_atomically(out / "file", std::string(200, 'x')); });
  });
  EXPECT_EQ(wait_for(child), 0);
  const std::map<std::string, std::string> only_the_old = {{"file", "old"}};
  EXPECT_EQ(testing::files_below(out.path()), only_the_old);
}

TEST(HostileConditions, AReadOnlyDirectoryIsRefusedAtOnce) {
  const ScratchDirectory out;
  fs::permissions(out.path(), fs::perms{0555});
  const pid_t child = start_child([&]() -> bool {
    constexpr uid_t kNobody = 65534;  // permissions do not bind root
    return (::geteuid() != 0 || ::setuid(kNobody) == 0) &&
           fails_with("Permission denied", [&] { RunDirectory(out.path(), false); });
  });
  EXPECT_EQ(wait_for(child), 0);
}

TEST(HostileConditions, AWriteThroughALinkKeepsTheLink) {
  const ScratchDirectory out;
  io::write_file_atomically(out / "target", "old");
  fs::create_symlink("target", out / "link");
  io::write_file_atomically(out / "link", "new");
  EXPECT_TRUE(fs::is_symlink(out / "link"));
  EXPECT_EQ(testing::contents_of(out / "target"), "new");
}

}  // namespace
}  // namespace lockstep::results
