#include "host/limits.h"

#include <gtest/gtest.h>

#include <fstream>
#include <map>

#include "support/scratch_directory.h"

namespace lockstep::host {
namespace {

using Files = std::map<std::string, std::string>;

/// A system's root with these files; the later of two with one name counts.
class FakeSystem {
 public:
  FakeSystem(const Files& common, const Files& own) {
    for (const Files& files : {common, own}) {
      for (const auto& [name, text] : files) {
        create_directories((root() / name).parent_path());
        std::ofstream(root() / name) << text << '\n';
      }
    }
  }
  std::filesystem::path root() const { return scratch_.path(); }

 private:
  testing::ScratchDirectory scratch_;
};

Files nested_version_2() {
  return {{"proc/self/cgroup", "0::/pod/job"},
          {"proc/self/mountinfo",
           "20 1 8:1 / / rw - ext4 /dev/sda rw\n"
           "30 2 0:3 / /cg rw shared:9 - cgroup2 cgroup2 rw"},
          {"proc/meminfo", "MemTotal: 99 kB\nMemAvailable: 10 kB"},
          {"cg/pod/job/cpu.max", "max 100000"},
          {"cg/pod/job/memory.max", "max"},
          {"cg/other/cpu.max", "100000 100000"}};
}

/// As Docker mounts it: the container's own group is the top.
Files contained_version_1() {
  return {
      {"proc/self/cgroup", "4:memory:/docker/a\n3:cpuset:/b\n2:cpu,cpuacct:/docker/a/job\n0::/"},
      {"proc/self/mountinfo",
       "30 2 0:3 /docker/a /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
       "31 2 0:4 /docker/a /cg/memory rw - cgroup cgroup rw,memory"},
      {"proc/meminfo", "MemAvailable: 10 kB"},
      {"cg/cpu,cpuacct/cpu.cfs_quota_us", "-1"},
      {"cg/cpu,cpuacct/cpu.cfs_period_us", "100000"},
      {"cg/cpu,cpuacct/job/cpu.cfs_period_us", "50000"},
      {"cg/memory/memory.limit_in_bytes", "9223372036854771712"}};
}

TEST(CoreQuota, IsTheTightestAboveANestedGroup) {
  const auto quota = [](const Files& own) {
    return core_quota(FakeSystem(nested_version_2(), own).root());
  };
  EXPECT_EQ(quota({}), std::nullopt);
  EXPECT_EQ(quota({{"cg/pod/cpu.max", "250000 100000"}, {"cg/cpu.max", "800000 100000"}}), 3);
  EXPECT_EQ(quota({{"cg/pod/job/cpu.max", "1000 100000"}}), 1);
  EXPECT_EQ(quota({{"proc/self/cgroup", "0::/"}, {"cg/cpu.max", "200000 100000"}}), 2);
}

TEST(CoreQuota, IsFoundInVersion1) {
  const auto quota = [](const Files& own) {
    return core_quota(FakeSystem(contained_version_1(), own).root());
  };
  EXPECT_EQ(quota({}), std::nullopt);
  EXPECT_EQ(quota({{"cg/cpu,cpuacct/cpu.cfs_quota_us", "400000"}}), 4);
  EXPECT_EQ(quota({{"cg/cpu,cpuacct/job/cpu.cfs_quota_us", "100000"}}), 2);
}

TEST(AvailableBytes, IsTheLeastThatIsLeftWithoutCachedFiles) {
  EXPECT_EQ(available_bytes(FakeSystem({}, {}).root()), std::nullopt);
  EXPECT_EQ(available_bytes(FakeSystem(nested_version_2(), {}).root()), 10240);
  EXPECT_EQ(available_bytes(FakeSystem(contained_version_1(), {}).root()), 10240);
  const FakeSystem version_2(nested_version_2(),
                             {{"cg/pod/memory.max", "5000"},
                              {"cg/pod/memory.current", "4000"},
                              {"cg/pod/memory.stat", "inactive_file 300\nactive_file 20"}});
  EXPECT_EQ(available_bytes(version_2.root()), 1320);
  const FakeSystem version_1(contained_version_1(),
                             {{"cg/memory/memory.limit_in_bytes", "5000"},
                              {"cg/memory/memory.usage_in_bytes", "4000"},
                              {"cg/memory/memory.stat", "active_file 1\ntotal_active_file 20"}});
  EXPECT_EQ(available_bytes(version_1.root()), 1020);
}

}  // namespace
}  // namespace lockstep::host
