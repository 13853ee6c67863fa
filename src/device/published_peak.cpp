#include "device/published_peak.h"

#include <algorithm>
#include <array>

namespace lockstep {
namespace {

struct PublishedPeak {
  std::string_view card;
  double teraflops;
};

// The makers' figures without sparsity, and their pages, as torchtitan's `get_peak_flops` gives
// them. So an MFU here is comparable with its own.
constexpr auto kPublishedPeaks = std::to_array<PublishedPeak>({
    // nvidia.com/en-us/data-center/a100
    {"NVIDIA A100-SXM4-40GB", 312},
    {"NVIDIA A100-SXM4-80GB", 312},
    {"NVIDIA A100-PCIE-40GB", 312},
    {"NVIDIA A100 80GB PCIe", 312},
    // nvidia.com/en-us/data-center/h100
    {"NVIDIA H100 80GB HBM3", 989},
    {"NVIDIA H100 NVL", 835},
    {"NVIDIA H100 PCIe", 756},
    // nvidia.com/en-us/data-center/h200
    {"NVIDIA H200", 989},
    // resources.nvidia.com/en-us-blackwell-architecture
    {"NVIDIA B200", 2250},
    // resources.nvidia.com/en-us-l40s/l40s-datasheet-28413
    {"NVIDIA L40S", 362},
    // amd.com/en/products/accelerators/instinct/mi300/mi300x.html
    {"AMD Instinct MI300X", 1300},
});

}  // namespace

std::optional<double> published_bf16_peak(std::string_view card) {
  const auto* const row = std::ranges::find(kPublishedPeaks, card, &PublishedPeak::card);
  return row == kPublishedPeaks.end() ? std::nullopt : std::optional(1e12 * row->teraflops);
}

}  // namespace lockstep
