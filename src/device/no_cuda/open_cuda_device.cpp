#include "device/device.h"
#include "device/gpu_identity.h"

namespace lockstep {
namespace {

class PlainCudaDevice final : public Device {
 public:
  using Device::Device;
  std::string uuid() const override { return identify_gpu(id(), /*is_rocm=*/false).uuid; }
};

}  // namespace

std::shared_ptr<Device> open_cuda_device(c10::Device id, const DeviceSettings& settings) {
  return std::make_shared<PlainCudaDevice>(id, settings);
}

}  // namespace lockstep
