// Between a model's values and the named tensors of its files.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "models/model.h"

namespace lockstep {
namespace {

std::string head_name(const std::string& name) {
  return kHeadLayer + ("." + name);
}

/// The tensors of a file, each to be taken once.
class Supply {
 public:
  explicit Supply(const Weights& weights) {
    for (const HostTensor& tensor : weights.model) left_[tensor.name] = &tensor;
    for (const HostTensor& tensor : weights.head) left_[head_name(tensor.name)] = &tensor;
  }

  template <class T>
  const std::vector<T>& take(const std::string& name, const Shape& shape, const char* type) {
    const auto entry = left_.extract(name);
    if (entry.empty()) throw Error(fmt::format("the tensor {} is missing", name));
    const HostTensor& tensor = *entry.mapped();
    if (tensor.shape != shape) {
      throw Error(fmt::format("{} has the shape ({}), but the model needs ({})", name,
                              fmt::join(tensor.shape, ", "), fmt::join(shape, ", ")));
    }
    const auto* values = std::get_if<std::vector<T>>(&tensor.values);
    if (values == nullptr) throw Error(fmt::format("{} is not {}", name, type));
    return *values;
  }

  void expect_none_left() const {
    if (!left_.empty()) throw Error("the model has no tensor " + left_.begin()->first);
  }

 private:
  std::map<std::string, const HostTensor*> left_;
};

}  // namespace

Weights weights_of(const Model& model) {
  Weights weights;
  for (size_t i = 0; i < model.parameters.size(); ++i) {
    const ParameterInfo& info = model.parameters[i];
    if (info.layer == kHeadLayer) {
      weights.head.push_back({info.name.substr(head_name("").size()), info.shape, model.values[i]});
    } else {
      weights.model.push_back({info.name, info.shape, model.values[i]});
    }
  }
  for (const LengthConversion& conversion : model.conversions) {
    weights.model.push_back({conversion.name, {}, std::vector<int64_t>{conversion.length}});
  }
  return weights;
}

void load_weights(Model& model, const Weights& weights, int t_len) {
  Supply supply(weights);
  model.values.clear();
  for (const ParameterInfo& info : model.parameters) {
    const std::vector<float>& values = supply.take<float>(info.name, info.shape, "float32");
    if (!std::all_of(values.begin(), values.end(), [](float x) { return std::isfinite(x); })) {
      throw Error(info.name + " holds a value that is not finite");
    }
    model.values.push_back(values);
  }
  for (LengthConversion& conversion : model.conversions) {
    conversion.length = supply.take<int64_t>(conversion.name, {}, "int64").at(0);
    const int length = Grid{1, t_len, model.lattice}.length(conversion.axis);
    if (conversion.length != 0 && conversion.length != length) {
      throw Error(fmt::format("{} is {}: these weights are for lines of that length, not of {}",
                              conversion.name, conversion.length, length));
    }
  }
  supply.expect_none_left();
}

}  // namespace lockstep
