#include "compare/weight_distance.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <type_traits>

namespace lockstep::compare {

std::optional<WeightDistance> weight_distance(const Weights& left, const Weights& right) {
  std::map<std::string, const HostTensor*> partners;
  for (const HostTensor& tensor : right.model) {
    partners[tensor.name] = &tensor;
  }
  if (left.model.size() != partners.size()) {
    return std::nullopt;
  }
  double squared_difference = 0;
  double squared_norm = 0;
  double largest = 0;
  for (const HostTensor& tensor : left.model) {
    const HostTensor* partner = partners[tensor.name];
    if (partner == nullptr || partner->shape != tensor.shape ||
        partner->values.index() != tensor.values.index()) {
      return std::nullopt;
    }
    std::visit(
        [&]<typename Element>(const std::vector<Element>& values) {
          if constexpr (std::is_floating_point_v<Element>) {
            const auto& others = std::get<std::vector<Element>>(partner->values);
            for (size_t i = 0; i < values.size(); ++i) {
              const double value = values[i];
              const double difference = std::abs(value - others[i]);
              squared_difference += difference * difference;
              squared_norm += value * value;
              largest = std::max(largest, difference);
            }
          }
        },
        tensor.values);
  }
  return WeightDistance{std::sqrt(squared_difference / squared_norm), largest};
}

double weight_norm(const Weights& weights) {
  double squares = 0;
  for (const HostTensor& tensor : weights.model) {
    std::visit(
        [&]<typename Element>(const std::vector<Element>& values) {
          if constexpr (std::is_floating_point_v<Element>) {
            for (const double value : values) {
              squares += value * value;
            }
          }
        },
        tensor.values);
  }
  return std::sqrt(squares);
}

bool all_finite(const Weights& weights) {
  const auto is_finite = [](const HostTensor& tensor) {
    return std::visit(
        [](const auto& values) {
          return std::all_of(values.begin(), values.end(),
                             [](auto value) { return std::isfinite(value); });
        },
        tensor.values);
  };
  return std::all_of(weights.model.begin(), weights.model.end(), is_finite) &&
         std::all_of(weights.head.begin(), weights.head.end(), is_finite);
}

}  // namespace lockstep::compare
