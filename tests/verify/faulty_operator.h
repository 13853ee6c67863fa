#pragma once

// Makes one of LibTorch's operators faulty, through its dispatcher. The product knows nothing of
// it.

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace lockstep::checks {

/// Holds the arguments before the operator runs, and its results after.
using Stack = std::vector<c10::IValue>;
using Healthy = std::function<void(Stack&)>;
/// Stands in for the operator. `call` counts from 0.
using Fault = std::function<void(Stack& stack, const Healthy& healthy, int call)>;

enum class Reach { kAllButFloat64, kEveryType };

/// The fault acts on every device and thread, for as long as the result lives. `name` is as in
/// "addmm" or "lstm.input".
std::shared_ptr<void> inject(const std::string& name, const Fault& fault,
                             Reach reach = Reach::kAllButFloat64);

/// Cuts the inputs of float32 products and convolutions to TF32's ten bits, forward and backward.
std::shared_ptr<void> inject_tf32();

}  // namespace lockstep::checks
