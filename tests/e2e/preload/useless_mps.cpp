// Makes LibTorch report an MPS device, on which nothing can then be allocated.

#include <ATen/detail/MPSHooksInterface.h>

namespace at {
namespace {

struct MPSHooks : MPSHooksInterface {
  explicit MPSHooks(auto... /*arguments*/) {}  // one or none, by the version
  bool hasMPS() const override { return true; }
};

}  // namespace

REGISTER_MPS_HOOKS(MPSHooks);

}  // namespace at
