// A zoo as JSON. While a row is read, every message starts with the key at fault and a colon.

#include "run/zoo_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/suggestion.h"
#include "io/json_file.h"
#include "lockstep/error.h"
#include "models/definition.h"
#include "models/llama.h"
#include "models/mixers.h"
#include "run/model_names.h"

namespace lockstep {
namespace run {
namespace {

using Json = nlohmann::json;

[[noreturn]] void refuse_value(const std::string& key, const char* wanted, const Json& found) {
  constexpr size_t kMostQuotedBytes = 60;
  const std::string text = found.dump(-1, ' ', /*ensure_ascii=*/true);
  throw Error(fmt::format("{}: must be {}, not {}{}", key, wanted, text.substr(0, kMostQuotedBytes),
                          text.size() > kMostQuotedBytes ? "..." : ""));
}

void refuse_unknown_keys(const Json& object, const std::string& prefix,
                         const std::vector<std::string>& known) {
  for (const auto& item : object.items()) {
    if (std::find(known.begin(), known.end(), item.key()) == known.end()) {
      throw Error(prefix + item.key() + ": unknown key; " + suggest(item.key(), known));
    }
  }
}

const Json& required_key(const Json& object, std::string_view prefix, const char* key) {
  if (!object.contains(key)) throw Error(fmt::format("{}{}: is missing", prefix, key));
  return object.at(key);
}

/// Takes 32.0 too, which scripts that compute a size tend to write.
int read_size(const Json& value, const std::string& key) {
  const double number = value.is_number() ? value.get<double>() : 0;
  if (number > std::numeric_limits<int>::max()) throw Error(key + ": is too large");
  if (!(number >= 1) || number != static_cast<int>(number)) {
    refuse_value(key, "a whole number above 0", value);
  }
  return static_cast<int>(number);
}

std::string read_text(const Json& value, const std::string& key) {
  if (!value.is_string()) refuse_value(key, "a string", value);
  return value.get<std::string>();
}

/// The position of the value among `choices`.
size_t read_choice(const Json& value, const std::string& key,
                   const std::vector<std::string>& choices) {
  const std::string text = read_text(value, key);
  const auto found = std::find(choices.begin(), choices.end(), text);
  if (found == choices.end()) {
    throw Error(fmt::format("{}: '{}' is unknown; {}", key, text, suggest(text, choices)));
  }
  return found - choices.begin();
}

/// Appends the cells of a mask that spans the axes from `axis` on. A list of lists takes one axis;
/// a string or a list of flags takes all that are left.
void read_mask(const Json& mask, const std::string& key, const Shape& shape, size_t axis,
               std::vector<bool>& present) {
  int64_t cells = 1;
  for (size_t i = axis; i < shape.size(); ++i) cells *= shape[i];
  const size_t before = present.size();
  const auto key_of = [&](size_t index) { return fmt::format("{}[{}]", key, index); };
  if (mask.is_string()) {
    for (const char flag : mask.get_ref<const std::string&>()) {
      if (flag != '0' && flag != '1' && flag != ' ') refuse_value(key, "0s, 1s and spaces", mask);
      if (flag != ' ') present.push_back(flag == '1');
    }
  } else if (!mask.is_array()) {
    refuse_value(key, "a list or a string of 0s and 1s", mask);
  } else if (!mask.empty() && (mask[0].is_array() || mask[0].is_string()) && axis < shape.size()) {
    if (std::ssize(mask) != shape[axis]) {
      throw Error(
          fmt::format("{}: has {} entries for an axis of {}", key, mask.size(), shape[axis]));
    }
    for (size_t i = 0; i < mask.size(); ++i)
      read_mask(mask[i], key_of(i), shape, axis + 1, present);
  } else {
    for (size_t i = 0; i < mask.size(); ++i) {
      const bool is_present = mask[i] == 1.0 || mask[i] == true;
      const bool is_absent = mask[i] == 0.0 || mask[i] == false;
      if (!is_present && !is_absent) refuse_value(key_of(i), "0 or 1", mask[i]);
      present.push_back(is_present);
    }
  }
  if (std::cmp_not_equal(present.size() - before, cells)) {
    throw Error(fmt::format("{}: has {} cells, not {}", key, present.size() - before, cells));
  }
}

Lattice lattice_at(const std::string& key, const Shape& shape, const std::vector<bool>& present) {
  try {
    return Lattice(shape, present);
  } catch (const Error& error) {
    throw Error(key + ": " + error.what());
  }
}

Lattice read_dense_lattice(const Json& lengths, const std::string& key) {
  if (!lengths.is_array()) refuse_value(key, "a list of axis lengths", lengths);
  Shape shape;
  for (const Json& length : lengths) {
    shape.push_back(read_size(length, fmt::format("{}[{}]", key, shape.size())));
  }
  return lattice_at(key, shape, {});
}

Lattice read_lattice(const Json& lattice) {
  if (!lattice.is_object()) return read_dense_lattice(lattice, "lattice");
  refuse_unknown_keys(lattice, "lattice.", {"shape", "mask"});
  Lattice dense = read_dense_lattice(required_key(lattice, "lattice.", "shape"), "lattice.shape");
  if (!lattice.contains("mask") || lattice.at("mask").is_null()) return dense;
  std::vector<bool> present;
  read_mask(lattice.at("mask"), "lattice.mask", dense.shape(), 0, present);
  return lattice_at("lattice.mask", dense.shape(), present);
}

ModelDefinition read_llama_row(const Json& row) {
  read_choice(row.at("model"), "model", {kLlama});
  std::vector<std::string> keys = {"name", "model", "width", "depth", "heads", "lr"};
  for (const auto& [key, field] : kLlamaKeys) keys.emplace_back(key);
  refuse_unknown_keys(row, "", keys);

  const auto size = [&](const char* key) { return read_size(required_key(row, "", key), key); };
  Llama llama{size("kv_heads"), size("hidden"), size("vocabulary")};
  for (const auto& [key, field] : kLlamaKeys) {
    if (row.contains(key)) llama.*field = size(key);
  }
  const int width = size("width");
  const int depth = size("depth");
  const int heads = size("heads");
  return llama_row(read_text(required_key(row, "", "name"), "name"), width, depth, heads, llama);
}

ModelDefinition read_mixer_row(const Json& row) {
  std::vector<std::string> keys = {"name", "mixer", "lattice", "composition", "lr"};
  for (const auto& [key, field] : kSizeKeys) keys.emplace_back(key);
  refuse_unknown_keys(row, "", keys);

  ModelDefinition definition;
  definition.name = read_text(required_key(row, "", "name"), "name");
  const std::vector<std::string> mixers = mixer_names();
  definition.mixer = mixers[read_choice(required_key(row, "", "mixer"), "mixer", mixers)];
  definition.lattice = read_lattice(required_key(row, "", "lattice"));
  if (row.contains("composition")) {
    definition.composition = static_cast<Composition>(
        read_choice(row.at("composition"), "composition", composition_names()));
  }
  for (const auto& [key, field] : kSizeKeys) {
    if (row.contains(key)) definition.*field = read_size(row.at(key), key);
  }
  return definition;
}

ModelDefinition read_row(const Json& row) {
  ModelDefinition definition =
      row.contains("model") && !row.contains("mixer") ? read_llama_row(row) : read_mixer_row(row);
  if (row.contains("lr")) {
    if (!row.at("lr").is_number()) refuse_value("lr", "a number", row.at("lr"));
    definition.lr = row.at("lr").get<double>();
  }
  parameter_count(definition);  // throws unless the sizes suit the mixer
  return definition;
}

ZooFile read_rows(const Json& file) {
  if (file.is_object()) refuse_unknown_keys(file, "", {"models"});
  const Json& rows = file.is_object() ? required_key(file, "", "models") : file;
  if (!rows.is_array() || rows.empty()) refuse_value("models", "a list of one or more rows", rows);
  ZooFile zoo;
  ModelNames names;
  for (const Json& row : rows) {
    const std::string key = fmt::format("models[{}]", zoo.models.size());
    if (!row.is_object()) refuse_value(key, "an object", row);
    try {
      names.add(zoo.models.emplace_back(read_row(row)).name);
    } catch (const Error& error) {
      throw Error(key + "." + error.what());
    }
    if (zoo.models.back().llama) continue;
    const MixerEntry mixer = find_mixer(zoo.models.back().mixer);
    for (const std::string& ignored : mixer.ignored_keys) {
      if (!row.contains(ignored)) continue;
      zoo.warnings.push_back(
          fmt::format("{}.{}: has no effect on the mixer {}", key, ignored, mixer.name));
    }
  }
  return zoo;
}

}  // namespace

ZooFile read_zoo_file(const std::filesystem::path& path) {
  const Json file = io::read_json_file(path);
  const std::string place = path.string() + ": ";
  try {
    ZooFile zoo = read_rows(file);
    for (std::string& warning : zoo.warnings) warning.insert(0, place);
    return zoo;
  } catch (const Error& error) {
    throw Error(place + error.what());
  }
}

}  // namespace run

std::vector<ModelDefinition> read_zoo(const std::filesystem::path& path) {
  return run::read_zoo_file(path).models;
}

}  // namespace lockstep
