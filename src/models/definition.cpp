#include "models/definition.h"

#include <nlohmann/json.hpp>

#include "models/model.h"

namespace lockstep {

std::string definition_json(const ModelDefinition& definition) {
  nlohmann::json row = {
      {"name", definition.name},
      {"mixer", definition.mixer},
      {"composition", composition_names().at(static_cast<size_t>(definition.composition))}};
  for (const auto& [key, field] : kSizeKeys) row[key] = definition.*field;
  // A row that spells out the usual rate is the same model as one that does not.
  if (definition.lr && *definition.lr != kUsualLr) row["lr"] = *definition.lr;
  row["lattice"]["shape"] = definition.lattice.shape();
  std::string mask;
  for (const float cell : definition.lattice.mask()) mask += cell == 0.0F ? '0' : '1';
  if (mask.find('0') != std::string::npos) row["lattice"]["mask"] = mask;
  return row.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace lockstep
