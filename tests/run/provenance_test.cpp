#include <gtest/gtest.h>

#include "device/nvml.h"
#include "device/unusable_gpu.h"
#include "run/provenance.h"
#include "support/mock_nvml.h"
#include "support/scratch_directory.h"

namespace lockstep {
namespace {

TEST(CardRecord, NamesTheCardAndWarnsOfNewEccErrors) {
  const Nvml card("GPU-hot", testing::mock_nvml());
  MachineRecord machine;
  run::describe_gpu(card, machine);
  EXPECT_EQ(machine.gpu_pci, "00000000:3B:00.0");
  EXPECT_EQ(machine.gpu_serial, "1650123");
  EXPECT_EQ(machine.ecc_before.value().uncorrected, 7);
  machine.ecc_after = machine.ecc_before;
  EXPECT_TRUE(run::ecc_warnings(machine).empty());
  machine.ecc_after = card.ecc_counts();
  EXPECT_TRUE(run::ecc_warnings(machine).at(0).ends_with("1 corrected, 0 uncorrected"));
}

TEST(CardRecord, LeavesOutWhatACardDoesNotTell) {
  for (const char* uuid : {"GPU-idle", "GPU-other", ""}) {
    MachineRecord machine;
    run::describe_gpu(Nvml(uuid, testing::mock_nvml()), machine);
    EXPECT_EQ(machine.gpu_serial, "");
    EXPECT_FALSE(machine.ecc_before);
  }
}

TEST(InstalledGpus, AreToldFromOtherDevices) {
  const testing::ScratchDirectory root;
  const auto put = [&](const std::string& name, const char* text) {
    std::filesystem::create_directories((root / name).parent_path());
    io::write_file_atomically(root / name, text);
  };
  const auto plug = [&](const std::string& address, const char* vendor, const char* kind) {
    put("sys/bus/pci/devices/" + address + "/vendor", vendor);
    put("sys/bus/pci/devices/" + address + "/class", kind);
  };
  plug("0000:01:00.0", "0x1a03\n", "0x030000\n");  // a server's console
  plug("0000:02:00.0", "0x10de\n", "0x068000\n");  // an NVSwitch
  plug("0000:03:00.0", "0x1002\n", "0x030000\n");  // a laptop's graphics
  put("dev/nvidiactl", "");
  EXPECT_EQ(installed_gpus(root.path()), "");
  put("dev/nvidia3", "");
  EXPECT_EQ(installed_gpus(root.path()), "nvidia3");
  plug("0000:3b:00.0", "0x10de\n", "0x030200\n");
  plug("0000:0c:00.0", "0x1002\n", "0x120000\n");
  EXPECT_EQ(installed_gpus(root.path()), "PCI 0000:0c:00.0, 0000:3b:00.0");
}

}  // namespace
}  // namespace lockstep
