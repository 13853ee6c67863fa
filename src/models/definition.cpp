#include "models/definition.h"

#include <nlohmann/json.hpp>

#include "models/llama.h"

namespace lockstep {
namespace {

nlohmann::json llama_json(const ModelDefinition& definition, const Llama& llama) {
  nlohmann::json row = {{"model", kLlama},
                        {"width", definition.width},
                        {"depth", definition.depth},
                        {"heads", definition.heads},
                        {"lr", definition.lr.value_or(kUsualLr)}};
  for (const auto& [key, field] : std::span(kLlamaKeys).first(kLlamaShapeKeys))
    row[key] = llama.*field;
  return row;
}

nlohmann::json mixer_json(const ModelDefinition& definition) {
  nlohmann::json row = {
      {"mixer", definition.mixer},
      {"composition", composition_names().at(static_cast<size_t>(definition.composition))}};
  for (const auto& [key, field] : kSizeKeys) row[key] = definition.*field;
  // A row that spells out the usual rate is the same model as one that does not.
  if (definition.lr && *definition.lr != kUsualLr) row["lr"] = *definition.lr;
  row["lattice"]["shape"] = definition.lattice.shape();
  std::string mask;
  for (const float cell : definition.lattice.mask()) mask += cell == 0.0F ? '0' : '1';
  if (mask.find('0') != std::string::npos) row["lattice"]["mask"] = mask;
  return row;
}

}  // namespace

std::string definition_json(const ModelDefinition& definition) {
  nlohmann::json row =
      definition.llama ? llama_json(definition, *definition.llama) : mixer_json(definition);
  row["name"] = definition.name;
  return row.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace lockstep
