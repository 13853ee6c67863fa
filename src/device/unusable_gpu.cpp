#include "device/unusable_gpu.h"

#include <ATen/detail/CUDAHooksInterface.h>
#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <fstream>

#include "core/text.h"
#include "lockstep/training.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

bool is_gpu_on_pci(const fs::path& entry) {
  std::string vendor, kind;
  std::ifstream(entry / "vendor") >> vendor;
  std::ifstream(entry / "class") >> kind;
  if (vendor == "0x10de") return kind.starts_with("0x03");  // NVIDIA: any display controller
  // AMD: only those with no screen, which leaves out the graphics in a laptop's processor.
  return vendor == "0x1002" && (kind.starts_with("0x0380") || kind.starts_with("0x12"));
}

bool is_gpu_node(const fs::path& entry) {
  const std::string name = entry.filename().string();
  return name.starts_with("nvidia") && std::isdigit(static_cast<unsigned char>(name[6])) != 0;
}

std::string names_in(const fs::path& folder, bool (*wanted)(const fs::path&)) {
  std::vector<std::string> names;
  std::error_code absent;
  for (const fs::path& entry : fs::directory_iterator(folder, absent)) {
    if (wanted(entry)) names.push_back(entry.filename().string());
  }
  std::ranges::sort(names);
  return join(names);
}

std::string likely_cause() {
  if (!at::detail::getCUDAHooks().isBuilt()) return "this LibTorch is not built for it";
  for (const char* name : {"CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"}) {
    if (const char* value = std::getenv(name)) return fmt::format("{} is '{}'", name, value);
  }
  return "its driver is missing, too old or has lost it, or this job was not given it";
}

}  // namespace

std::string installed_gpus(const fs::path& root) {
  const std::string on_pci = names_in(root / "sys/bus/pci/devices", is_gpu_on_pci);
  if (!on_pci.empty()) return "PCI " + on_pci;
  return names_in(root / "dev", is_gpu_node);  // a sandbox may show no PCI bus
}

std::string unseen_gpus() {
  const std::string installed = installed_gpus();
  if (installed.empty() || gpu_count() > 0) return {};
  return fmt::format("this host has a GPU ({}) that LibTorch cannot use: {}", installed,
                     likely_cause());
}

}  // namespace lockstep
