#pragma once

#include <functional>
#include <string>
#include <utility>

#include "lockstep/ops.h"
#include "ops/grid.h"

namespace lockstep {

class FusedPass;

/// Starts the names under which ReLUs are observed.
inline constexpr const char* kGatesPrefix = "gates ";

/// One walk through a model, on either path.
class Pass {
 public:
  Pass(Grid grid, bool observing) : grid_(std::move(grid)), observing_(observing) {}
  Pass(const Pass&) = delete;
  Pass& operator=(const Pass&) = delete;
  virtual ~Pass() = default;

  const Grid& grid() const { return grid_; }
  /// Null on the reference path.
  virtual FusedPass* fused() { return nullptr; }

  /// Whether this is a check, and not a step of training.
  bool observing() const { return observing_; }
  /// Shows a value to the float64 check. Costs nothing in training.
  virtual void observe(const std::string& name, Value x) = 0;
  /// Names what follows, in profiles and checks.
  void enter_layer(std::string name) {
    layer_ = std::move(name);
    if (on_layer) on_layer(layer_);
  }
  std::function<void(const std::string&)> on_layer;
  const std::string& layer() const { return layer_; }
  /// The name under which the next ReLU's output is observed.
  std::string next_gate_name() { return kGatesPrefix + std::to_string(gates_++); }

  /// Forward FLOPs: two for each multiply-add of a product, convolution or scan.
  void count(Value x, double multiply_adds_per_row) {
    flops_ += 2 * multiply_adds_per_row * x.lines * x.length;
  }
  double flops() const { return flops_; }

 private:
  Grid grid_;
  bool observing_;
  std::string layer_;
  int gates_ = 0;
  double flops_ = 0;
};

inline int64_t element_count(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  return count;
}

/// Checks an operator's arguments.
inline void require(bool condition, const char* message) {
  if (!condition) throw Error(message);
}

inline bool same_rows(Value a, Value b) {
  return a.pass == b.pass && a.lines == b.lines && a.length == b.length;
}
inline bool same_shape(Value a, Value b) {
  return same_rows(a, b) && a.width == b.width;
}
inline bool bias_fits(const Affine& map, int64_t size) {
  return !map.bias || element_count(map.bias->shape) == size;
}

}  // namespace lockstep
