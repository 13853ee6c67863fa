#include "verify/faulty_operator.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <utility>

namespace lockstep::checks {
namespace {

using c10::DispatchKey;
using c10::DispatchKeySet;

class FaultyKernel final : public c10::OperatorKernel {
 public:
  FaultyKernel(Fault fault, Reach reach, DispatchKey below)
      : fault_(std::move(fault)), reach_(reach), below_(DispatchKeySet::FULL_AFTER, below) {}

  void operator()(const c10::OperatorHandle& op, DispatchKeySet keys, Stack* stack) {
    const Healthy healthy = [&](Stack& own) { op.redispatchBoxed(keys & below_, &own); };
    const c10::IValue& first = stack->front();
    const at::Tensor sample = first.isTensor() ? first.toTensor() : first.toTensorVector().at(0);
    if (reach_ == Reach::kAllButFloat64 && sample.dtype() == at::kDouble) return healthy(*stack);
    fault_(*stack, healthy, calls_++);
  }

 private:
  Fault fault_;
  Reach reach_;
  DispatchKeySet below_;
  int calls_ = 0;
};

Fault cut_to_tf32(size_t first_factor) {
  return [=](Stack& stack, const Healthy& healthy, int /*call*/) {
    for (size_t i = first_factor; i < stack.size(); ++i) {
      if (!stack[i].isTensor() || stack[i].toTensor().dim() < 2) continue;  // a bias stays whole
      stack[i] = stack[i].toTensor().detach().view(at::kInt).bitwise_and(~0x1FFF).view(at::kFloat);
    }
    healthy(stack);
  };
}

}  // namespace

std::shared_ptr<void> inject(const std::string& name, const Fault& fault, Reach reach) {
  const size_t dot = name.find('.');
  const std::string overload = dot == std::string::npos ? "" : name.substr(dot + 1);
  const c10::OperatorHandle op = c10::Dispatcher::singleton().findSchemaOrThrow(
      ("aten::" + name.substr(0, dot)).c_str(), overload.c_str());
  // Every call passes BackendSelect between autograd and the device, unless the operator is made
  // of others: autograd's keys then take it apart.
  const bool composite = op.hasKernelForDispatchKey(DispatchKey::CompositeImplicitAutograd);
  const auto keys = composite ? std::vector{DispatchKey::AutogradCPU, DispatchKey::AutogradCUDA,
                                            DispatchKey::AutogradMPS, DispatchKey::AutogradXPU}
                              : std::vector{DispatchKey::BackendSelect};
  auto libraries = std::make_shared<std::vector<torch::Library>>();
  for (const DispatchKey key : keys) {
    auto kernel = std::make_unique<FaultyKernel>(
        fault, reach, composite ? DispatchKey::AutogradOther : DispatchKey::BackendSelect);
    libraries->emplace_back(torch::Library::IMPL, "aten", key, __FILE__, __LINE__)
        .impl(name.c_str(), torch::CppFunction::makeFromBoxedFunctor(std::move(kernel)));
  }
  return libraries;
}

std::shared_ptr<void> inject_tf32() {
  return std::make_shared<std::vector<std::shared_ptr<void>>>(std::vector{
      inject("mm", cut_to_tf32(0)), inject("bmm", cut_to_tf32(0)), inject("addmm", cut_to_tf32(1)),
      inject("convolution", cut_to_tf32(0)), inject("convolution_backward", cut_to_tf32(0))});
}

}  // namespace lockstep::checks
