#include "device/multiprocessors.h"

#include "lockstep/error.h"

namespace lockstep {

std::optional<Multiprocessors> multiprocessors_of(c10::Device /*id*/) {
  return std::nullopt;
}

std::vector<kernels::UnitReport> work_multiprocessors(c10::Device /*id*/,
                                                      const Multiprocessors& /*gpu*/,
                                                      uint32_t /*seed*/) {
  throw Error("this build has no CUDA kernels");
}

}  // namespace lockstep
