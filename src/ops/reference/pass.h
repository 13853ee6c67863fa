#pragma once

#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "lockstep/tensor_ops.h"
#include "ops/pass.h"

namespace lockstep {

/// Tensors made on the host once, since nothing may be copied in while a graph is captured.
class Constants {
 public:
  explicit Constants(const at::TensorOptions& options) : options_(options) {}

  /// In the pass's floating-point type.
  const at::Tensor& reals(const std::string& key, const std::function<std::vector<double>()>& make);
  const at::Tensor& indices(const std::string& key,
                            const std::function<std::vector<int64_t>()>& make);

 private:
  at::TensorOptions options_;
  std::map<std::string, at::Tensor> tensors_;
};

/// Lets a float64 pass take another pass's side at ReLU inputs that are too near zero to call.
struct GateReplay {
  std::map<std::string, at::Tensor> gates;  // not zero where open
  double margin = 0;                        // as a share of the largest input
};

/// The reference path's pass: operators run at once, under LibTorch's autograd.
class ReferencePass final : public Pass {
 public:
  struct Observation {
    std::string layer;
    std::string name;
    at::Tensor tensor;
  };

  ReferencePass(Grid grid, const std::vector<at::Tensor>& parameters, Constants& constants,
                at::ScalarType product_type, bool observing, const GateReplay* replay)
      : Pass(std::move(grid), observing),
        parameters_(parameters),
        constants_(constants),
        product_type_(product_type),
        replay_(replay) {}

  /// Throws `NoFusedKernel` on the fused path.
  static ReferencePass& of(Pass& pass);

  void observe(const std::string& name, Value x) override;
  const std::vector<Observation>& observations() const { return observations_; }

  Value wrap(const at::Tensor& tensor);
  const at::Tensor& tensor(Value x) const { return values_[x.id]; }
  const at::Tensor& tensor(const Param& param) const { return parameters_[param.index]; }
  Constants& constants() { return constants_; }
  /// What autocast narrows the inputs of products to; without it, the parameters' type.
  at::ScalarType product_type() const { return product_type_; }
  /// The lattice's mask, in its shape.
  at::Tensor mask();
  at::Tensor relu(const at::Tensor& x);

  // What the operators of ops/task_ops.h share with the engine.
  at::Tensor batch;  // `Grid::floats` of them
  at::Tensor root;   // of the backward pass
  at::Tensor loss;
  /// The parameters' type, whatever autocast does.
  at::ScalarType wide_type() const { return parameters_.at(0).scalar_type(); }

 private:
  const std::vector<at::Tensor>& parameters_;
  Constants& constants_;
  at::ScalarType product_type_;
  const GateReplay* replay_;
  std::vector<at::Tensor> values_;
  std::vector<Observation> observations_;
};

/// An undefined tensor if there is no parameter.
inline at::Tensor tensor_of(const std::optional<Param>& param, Value like) {
  return param ? tensor_of(*param, like) : at::Tensor();
}

namespace reference {

/// x[t + offset] along each line, and zeros past its ends.
at::Tensor shifted(const at::Tensor& x, int64_t offset);
/// Σₛ kernel[s]·x[t − s], for x of shape (lines, length, width) and kernel (taps, width).
at::Tensor causal_filter(const at::Tensor& x, const at::Tensor& kernel);

}  // namespace reference
}  // namespace lockstep
