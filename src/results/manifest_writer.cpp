#include <algorithm>
#include <cmath>
#include <type_traits>

#include "io/json_file.h"
#include "io/json_text.h"
#include "results/manifest_file.h"
#include "results/record_fields.h"

namespace lockstep::results {
namespace {

using io::OrderedJson;

double smallest_or_nan(const std::vector<double>& losses) {
  const auto is_nan = [](double loss) { return std::isnan(loss); };
  return losses.empty() || std::any_of(losses.begin(), losses.end(), is_nan)
             ? kNotMeasured
             : *std::min_element(losses.begin(), losses.end());
}

struct RecordWriter {
  static OrderedJson write(Culprit culprit) { return name_of(culprit); }
  static OrderedJson write(const Item& item) { return write(stored_form(item)); }

  template <typename Value>
  static OrderedJson write(const std::optional<Value>& value) {
    return value ? write(*value) : OrderedJson();
  }

  template <typename Value>
  static OrderedJson write(const std::vector<Value>& values) {
    OrderedJson list = OrderedJson::array();
    for (const Value& value : values) list.push_back(write(value));
    return list;
  }

  template <typename Value>
  static OrderedJson write(const Value& value) {
    if constexpr (std::is_constructible_v<OrderedJson, Value>) {
      return value;
    } else {
      OrderedJson object = OrderedJson::object();
      visit_fields(value, [&](const char* key, const auto& field) { object[key] = write(field); });
      finish(value, object);
      return object;
    }
  }

  template <typename Record>
  static void finish(const Record& /*record*/, OrderedJson& /*object*/) {}

  static void finish(const Manifest& run, OrderedJson& object) {
    object["models"] = write(run.items);
  }

  static void finish(const StoredItem& stored, OrderedJson& object) {
    const Training& model = stored.training;
    object["loss_first"] = model.losses.empty() ? kNotMeasured : model.losses.front();
    object["loss_final"] = model.losses.empty() ? kNotMeasured : model.losses.back();
    object["loss_min"] = smallest_or_nan(model.losses);
    if (!model.definition.empty()) {
      object["definition"] = OrderedJson::parse(io::canonical_json(model.definition));
    }
    if (!stored.error.empty()) {  // the key's presence is what marks a failure in Python
      object["error"] = stored.error;
    }
  }
};

}  // namespace

std::string manifest_text(const Manifest& run) {
  // Each loss has a line. Any deeper, and the zoo's million steps would pass `io::kMaxJsonBytes`.
  return io::json_text(RecordWriter::write(run), /*indent=*/1);
}

std::string metrics_text(const Item& item) {
  return io::json_text(RecordWriter::write(item));
}

}  // namespace lockstep::results
