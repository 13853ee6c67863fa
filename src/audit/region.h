#pragma once

// A region is work that the dispatcher cannot see into, such as a compiled graph or a custom
// kernel. No table knows its rounding, so that is measured: by how far other honest runs of it
// stray.

#include <ATen/core/Tensor.h>

#include <string>
#include <vector>

namespace lockstep::audit {

class Region {
 public:
  /// `expected` is the twin's, and `other` is from an honest run with roundings of its own. An
  /// output that is held again keeps the widest stray so far.
  void hold(const std::string& output, const at::Tensor& actual, const at::Tensor& expected,
            const at::Tensor& other);

  /// Of its allowance, of the worst output. Never NaN.
  double share() const;
  /// Of the earliest wrong output; empty if none is.
  std::string fault() const;

 private:
  struct Size {
    double largest = 0, norm = 0;
  };
  struct Held {
    std::string name;
    Size stray = {};
    double share = 0;
    std::string fault = {};
  };
  std::vector<Held> outputs_;
};

}  // namespace lockstep::audit
