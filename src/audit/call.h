#pragma once

// One call of an operator, as the dispatcher hands it over.

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::audit {

using Stack = std::vector<c10::IValue>;
using Tensors = std::vector<at::Tensor>;
using TensorMap = std::function<at::Tensor(const at::Tensor&)>;

struct Call {
  c10::OperatorHandle op;
  Stack arguments;
  // What its budget owes to the device and to LibTorch's settings. `note_allowances` sets these.
  double narrowing = 0;               // the roundoff to which it may narrow float32 factors
  bool accumulates_in_place = false;  // it may add its terms one by one in its inputs' type
  bool flushes_fp16 = false;          // it is a product, and as in `CardTraits`
  std::string stands_for = {};        // the operator that was really called, if it is another

  /// "aten::add.Tensor"
  std::string name() const {
    return stands_for.empty() ? c10::toString(op.operator_name()) : stands_for;
  }
  /// Whether "aten::add", without the overload, holds any of these.
  bool name_has(std::initializer_list<std::string_view> parts) const;
  /// The first argument with one of these names, or None. Backends differ in what they call them.
  c10::IValue argument(std::initializer_list<std::string_view> names) const;
  bool writes(size_t argument) const;
};

/// A tensor that a call returned or wrote to.
struct Output {
  std::string name;  // as Python would reach it: "result[0]", "self", "exp_avgs[3]"
  at::Tensor tensor;
};

/// `call` holds the arguments as the operator left them.
std::vector<Output> outputs_of(const Call& call, const Stack& results);

/// The defined tensors, those in lists included.
Tensors tensors_in(c10::ArrayRef<c10::IValue> values);
/// The defined arguments and outputs.
Tensors tensors_of(const Call& call, const std::vector<Output>& outputs);
c10::IValue map_tensors(const c10::IValue& value, const TensorMap& map);
Call map_tensors(Call call, const TensorMap& map);

/// A copy with the same strides and alignment. It moves one flat run of memory, so that it does not
/// rest on the device's handling of strides.
at::Tensor copy_as_laid_out(const at::Tensor& tensor, c10::Device to);
at::Tensor copy_as_laid_out(const at::Tensor& tensor, const TensorMap& copy_run);
/// The elements in that run.
int64_t run_length(const at::Tensor& tensor);

}  // namespace lockstep::audit
