#pragma once

#include "opbench/shaped_cases.h"

namespace lockstep::opbench {

/// A plan with its operands drawn on the device.
class ShapedPass {
 public:
  /// A `differentiable` forward pass keeps what a backward pass needs, as in training.
  ShapedPass(const Plan& plan, bool differentiable, const Device& device);

  void forward();
  void forward_and_backward();

  const Tensors& operands() const { return operands_; }
  const at::Tensor& output_gradient() const { return output_gradient_; }
  /// Of the last pass: the output, and then any gradients.
  Tensors results() const;

 private:
  std::function<at::Tensor(const Tensors&)> operator_;
  Tensors operands_;
  Tensors leaves_;  // the operands that have a gradient
  at::Tensor output_, output_gradient_;
  Tensors gradients_;
};

}  // namespace lockstep::opbench
