#include "device/device.h"

namespace lockstep {

std::shared_ptr<Device> open_cuda_device(c10::Device id, const DeviceSettings& settings) {
  return std::make_shared<Device>(id, settings);
}

}  // namespace lockstep
