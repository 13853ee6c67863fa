#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "io/atomic_file.h"
#include "io/json_file.h"
#include "lockstep/error.h"
#include "results/manifest_file.h"
#include "results/record_fields.h"

namespace lockstep {
namespace results {
namespace {

using Json = nlohmann::json;

/// Where a value sits in the file. It is spelt out only for a message.
struct Place {
  const Place* parent = nullptr;
  const char* key = nullptr;  // null for an element of an array
  size_t index = 0;
};

[[noreturn]] void refuse(const Place& place, const std::string& problem) {
  std::string name;
  for (const Place* at = &place; at->parent != nullptr; at = at->parent) {
    name.insert(
        0, at->key != nullptr ? "." + std::string(at->key) : "[" + std::to_string(at->index) + "]");
  }
  throw Error((name.empty() ? "it" : "'" + name.substr(1) + "'") + " " + problem);
}

/// A tool that keeps only 15 digits moves a float32 loss by this much at most: far less than the
/// 6e-8 between two float32 values, so the bits can be restored.
double restore_float32(double loss) {
  constexpr double kRoundingOfDigits = 1e-14;
  if (!(std::abs(loss) <= std::numeric_limits<float>::max())) {
    return loss;
  }
  const double nearest = static_cast<float>(loss);
  return std::abs(nearest - loss) <= kRoundingOfDigits * std::abs(loss) ? nearest : loss;
}

/// Unknown keys are ignored and absent ones keep their defaults, but a wrong type is an error.
struct RecordReader {
  static void read(const Json& json, const Place& place, bool& value) {
    if (!json.is_boolean()) {
      refuse(place, "must be true or false");
    }
    value = json.get<bool>();
  }

  static void read(const Json& json, const Place& place, int64_t& value) {
    constexpr double kExactInDouble = 0x1p53;
    const double number = json.is_number() ? json.get<double>() : kNotMeasured;
    if (!json.is_number_integer() &&
        !(std::abs(number) <= kExactInDouble && number == std::trunc(number))) {
      refuse(place, "must be a whole number");
    }
    value = json.get<int64_t>();  // a seed of all 64 bits wraps
  }

  static void read(const Json& json, const Place& place, int& value) {
    int64_t wide = 0;
    read(json, place, wide);
    if (wide < 0 || wide > std::numeric_limits<int>::max()) {
      refuse(place, "is not a version number");
    }
    value = static_cast<int>(wide);
  }

  static void read(const Json& json, const Place& place, double& value) {
    if (json.is_number()) {
      value = json.get<double>();
    } else if (json.is_null() || json == "NaN") {
      value = kNotMeasured;
    } else if (json == "Infinity" || json == "-Infinity") {
      value = (json == "Infinity" ? 1 : -1) * std::numeric_limits<double>::infinity();
    } else {
      refuse(place, "must be a number");
    }
  }

  static void read(const Json& json, const Place& place, std::string& value) {
    if (!json.is_string() && !json.is_null()) {
      refuse(place, "must be a string");
    }
    value = json.is_null() ? "" : json.get<std::string>();
  }

  /// One that a later version adds is not known here.
  static void read(const Json& json, const Place& place, Culprit& value) {
    std::string name;
    read(json, place, name);
    const auto* found = std::ranges::find(kCulpritNames, name);
    value = found == kCulpritNames.end() ? Culprit::kUnknown
                                         : static_cast<Culprit>(found - kCulpritNames.begin());
  }

  template <typename Value>
  static void read(const Json& json, const Place& place, std::optional<Value>& value) {
    if (!json.is_null()) {
      read(json, place, value.emplace());
    }
  }

  template <typename Value>
  static void read(const Json& json, const Place& place, std::vector<Value>& values) {
    if (!json.is_array() && !json.is_null()) {
      refuse(place, "must be a list");
    }
    for (const Json& item : json) {
      const Place item_place = {&place, nullptr, values.size()};
      read(item, item_place, values.emplace_back());
    }
  }

  template <typename Record>
  static void read(const Json& json, const Place& place, Record& record) {
    require_keys(json, place, {});
    visit_fields(record, [&](const char* key, auto& field) { read_key(json, place, key, field); });
    finish(json, place, record);
  }

  template <typename Value>
  static bool read_key(const Json& object, const Place& place, const char* key, Value& value) {
    const auto found = object.find(key);
    if (found != object.end()) {
      read(*found, {&place, key}, value);
    }
    return found != object.end();
  }

  static void require_keys(const Json& json, const Place& place,
                           std::initializer_list<const char*> keys) {
    if (!json.is_object()) {
      refuse(place, "must be a JSON object");
    }
    for (const char* key : keys) {
      if (!json.contains(key)) {
        refuse(place, "has no key '" + std::string(key) + "'");
      }
    }
  }

  template <typename Record>
  static void finish(const Json& /*json*/, const Place& /*place*/, Record& /*record*/) {}

  static void finish(const Json& /*json*/, const Place& place, RankRecord& rank) {
    if (rank.rank < 0 || rank.rank >= rank.world_size || rank.world_size > kMaxWorldSize) {
      refuse(place, "must lie within a world of at most " + std::to_string(kMaxWorldSize));
    }
  }

  static void finish(const Json& json, const Place& place, StoredItem& model) {
    if (model.name.empty()) {
      refuse(place, "has no name");
    }
    if (read_key(json, place, "error", model.error) && model.error.empty() &&
        !json.find("error")->is_null()) {
      model.error = "no message was recorded";  // Python's str() of some exceptions is empty
    }
    const auto definition = json.find("definition");
    if (definition != json.end() && !definition->is_null()) {
      require_keys(*definition, {&place, "definition"}, {});
      model.training.definition = io::canonical_json(definition->dump());
    }
    for (double& loss : model.training.losses) {
      loss = restore_float32(loss);
    }
    model.defect = find_defect(json, place, model.training.losses);
  }

  static std::string find_defect(const Json& json, const Place& place,
                                 const std::vector<double>& losses) {
    constexpr double kContradiction = 0.1;  // relative; far beyond any rounding of the list
    double figure = 0;
    for (const char* key : {"loss_first", "loss_final", "loss_min", "final_weight_norm",
                            "probe_mean", "probe_absmax", "probe_sum"}) {
      if (read_key(json, place, key, figure) && !std::isfinite(figure)) {
        return "its " + std::string(key) + " is not finite";
      }
    }
    if (!losses.empty() && read_key(json, place, "loss_final", figure) &&
        !(std::abs(figure - losses.back()) <= kContradiction * std::abs(figure) + 1e-8)) {
      return "its loss_final is not the last of its losses";
    }
    return {};
  }
};

Manifest manifest_from(const Json& json) {
  const Place root;
  Manifest run;
  run.format_version = 0;
  RecordReader::require_keys(json, root, {});
  RecordReader::read_key(json, root, "format_version", run.format_version);
  const auto has = [&](const char* key) { return json.contains(key) && !json[key].is_null(); };
  if (has("diagnosis")) run.diagnosis.emplace();
  if (has("job")) run.job.emplace();
  const int newest = run.kind().format_version;
  if (run.format_version > newest) {
    throw Error("its format_version is " + std::to_string(run.format_version) +
                ", and this build reads up to " + std::to_string(newest) + "; upgrade Lockstep");
  }
  RecordReader::require_keys(json, root, {"models", "seed", "steps", "batch", "t_len"});
  RecordReader::read(json, root, run);
  std::vector<StoredItem> models;
  RecordReader::read_key(json, root, "models", models);
  if (models.size() > kMaxModels || run.requested.size() > kMaxModels) {
    throw Error("it passes the limit of " + std::to_string(kMaxModels) + " models");
  }
  run.items.reserve(models.size());
  for (StoredItem& model : models) {
    if (run.find(model.name) != nullptr) throw Error("it lists the model " + model.name + " twice");
    run.items.push_back(item_from(std::move(model), run));
  }
  return run;
}

}  // namespace

Manifest parse_manifest(std::string bytes, const std::filesystem::path& source) {
  const Json json = io::parse_json(std::move(bytes), source);
  try {
    return manifest_from(json);
  } catch (const Error& error) {
    throw Error("cannot read " + source.string() + ": " + error.what());
  }
}

std::filesystem::path manifest_file_of(const std::filesystem::path& run) {
  std::error_code ignored;  // reading the file reports whatever is wrong with the path
  return std::filesystem::is_directory(run, ignored) ? run / kManifestFile : run;
}

Manifest read_manifest(const std::filesystem::path& run) {
  const std::filesystem::path file = manifest_file_of(run);
  return parse_manifest(io::read_file(file, io::kMaxJsonBytes), file);
}

}  // namespace results

RunRecord read_run(const std::filesystem::path& path) {
  return results::public_form(results::read_manifest(path));
}

}  // namespace lockstep
