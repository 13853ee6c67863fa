#pragma once

// Shorthands that the tests of the check share.

#include <algorithm>

#include "checks/live/one_pass.h"
#include "checks/outcome.h"
#include "support/test_device.h"
#include "support/trained_item.h"

namespace lockstep {

inline ModelDefinition small_zoo_row(const std::string& name) {
  const std::vector<ModelDefinition> zoo = preset_zoo("small");
  return zoo.at(std::ranges::find(zoo, name, &ModelDefinition::name) - zoo.begin());
}

inline std::string zoo_row_name(size_t index) {
  return preset_zoo("small").at(index).name;
}

inline Model model_from(const ModelDefinition& definition, const Weights& weights, int t_len) {
  Model model = build_model(definition, std::nullopt);
  load_weights(model, weights, t_len);
  convert_for_lengths(model, t_len);
  return model;
}

}  // namespace lockstep
