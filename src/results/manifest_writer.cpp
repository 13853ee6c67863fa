#include <algorithm>
#include <cmath>
#include <type_traits>

#include "io/json_file.h"
#include "io/json_writer.h"
#include "results/manifest.h"
#include "results/record_fields.h"

namespace lockstep::results {
namespace {

using Layout = io::JsonWriter::Layout;

double smallest_or_nan(const std::vector<double>& losses) {
  const auto is_nan = [](double loss) { return std::isnan(loss); };
  return losses.empty() || std::any_of(losses.begin(), losses.end(), is_nan)
             ? kNotMeasured
             : *std::min_element(losses.begin(), losses.end());
}

class RecordWriter {
 public:
  std::string text() const { return json_.text(); }

  void write(bool value) { json_.boolean(value); }
  void write(int value) { json_.integer(value); }
  void write(int64_t value) { json_.integer(value); }
  void write(double value) { json_.number(value); }
  void write(const std::string& value) { json_.string(value); }

  template <typename Value>
  void write(const std::optional<Value>& value) {
    if (value) {
      write(*value);
    } else {
      json_.null();
    }
  }

  template <typename Value>
  void write(const std::vector<Value>& values) {
    json_.begin_array(std::is_same_v<Value, double> ? Layout::kOneLine : Layout::kLines);
    for (const Value& value : values) {
      write(value);
    }
    json_.end();
  }

  template <typename Record>
  void write(const Record& record) {
    json_.begin_object(std::is_same_v<Record, LayerError> ? Layout::kOneLine : Layout::kLines);
    write_fields(record);
    json_.end();
  }

  void write(const ModelRecord& model) {
    json_.begin_object();
    write_fields(model);
    json_.key("loss_first").number(model.losses.empty() ? kNotMeasured : model.losses.front());
    json_.key("loss_final").number(model.losses.empty() ? kNotMeasured : model.losses.back());
    json_.key("loss_min").number(smallest_or_nan(model.losses));
    if (!model.definition.empty()) {
      json_.key("definition").raw(io::canonical_json(model.definition));
    }
    if (!model.error.empty()) {  // the key's presence is what marks a failure in Python
      json_.key("error").string(model.error);
    }
    json_.end();
  }

 private:
  template <typename Record>
  void write_fields(const Record& record) {
    visit_fields(record, [this](const char* key, const auto& value) {
      json_.key(key);
      this->write(value);
    });
  }

  io::JsonWriter json_;
};

}  // namespace

std::string manifest_text(const RunRecord& run) {
  RecordWriter writer;
  writer.write(run);
  return writer.text();
}

std::string metrics_text(const ModelRecord& model) {
  RecordWriter writer;
  writer.write(model);
  return writer.text();
}

}  // namespace lockstep::results
