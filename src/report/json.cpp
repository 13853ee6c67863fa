#include "io/json_writer.h"
#include "report/fields.h"
#include "report/reports.h"

namespace lockstep::report {
namespace {

void write_fields(io::JsonWriter& json, const std::vector<Field>& fields) {
  for (const auto& [key, value] : fields) {
    json.key(key);
    if (const auto* text = std::get_if<std::string>(&value)) {
      json.string(*text);
    } else if (const auto* number = std::get_if<double>(&value)) {
      json.number(*number);
    } else if (const auto* count = std::get_if<int64_t>(&value)) {
      json.integer(*count);
    } else if (const auto* flag = std::get_if<bool>(&value)) {
      json.boolean(*flag);
    } else {
      json.null();
    }
  }
}

template <typename Integer>
void write_integers(io::JsonWriter& json, const std::vector<Integer>& integers) {
  json.begin_array(io::JsonWriter::Layout::kOneLine);
  for (const Integer integer : integers) {
    json.integer(static_cast<int64_t>(integer));
  }
  json.end();
}

void write_models(io::JsonWriter& json, const compare::Comparison& comparison) {
  json.key("models").begin_array();
  for (const compare::ModelOutcome& model : comparison.models) {
    json.begin_object();
    write_fields(json, model_fields(comparison, model));
    json.key("notes").strings(model.judgement.notes);
    if (comparison.mode == compare::Mode::kFleet) {
      write_integers(json.key("bit_groups"), model.bit_groups);
    }
    json.end();
  }
  json.end();
}

/// Only the models that did not pass, or a thousand runs would list sixteen thousand.
void write_failed_cells(io::JsonWriter& json, const compare::Comparison& comparison,
                        const compare::JudgedRun& run) {
  json.key("failed_models").begin_array();
  for (size_t model = 0; model < run.cells.size(); ++model) {
    const std::optional<compare::Cell>& cell = run.cells[model];
    if (cell && !compare::is_pass(cell->judgement.verdict) && !cell->judgement.left_out) {
      const compare::Judgement& judgement = cell->judgement;
      json.begin_object();
      json.key("name").string(comparison.models[model].name);
      json.key("verdict").string(compare::name_of(judgement.verdict));
      write_fields(json, {count_field("first_unequal_step", judgement.first_unequal_step)});
      json.key("reason").string(judgement.reason);
      json.end();
    }
  }
  json.end();
}

void write_runs(io::JsonWriter& json, const compare::Comparison& comparison) {
  std::vector<std::string> outliers;
  std::vector<std::string> slow;
  json.key("runs").begin_array();
  for (size_t run = 0; run < comparison.runs.size(); ++run) {
    const compare::JudgedRun& outcome = comparison.run_outcomes[run];
    json.begin_object();
    write_fields(json, run_fields(comparison, run));
    write_failed_cells(json, comparison, outcome);
    json.end();
    if (outcome.outlier) {
      outliers.push_back(comparison.runs[run].path);
    }
    if (!outcome.slow.empty()) {
      slow.push_back(comparison.runs[run].path);
    }
  }
  json.end();
  json.key("outliers").strings(outliers);
  json.key("slow").strings(slow);
}

std::string_view mode_name(compare::Mode mode) {
  switch (mode) {
    case compare::Mode::kScorecard:
      return "scorecard";
    case compare::Mode::kPair:
      return "pair";
    default:
      return "fleet";
  }
}

}  // namespace

std::string json_report(const compare::Comparison& comparison) {
  io::JsonWriter json;
  json.begin_object();
  json.key("verdict").string(compare::name_of(comparison.verdict));
  json.key("exit_code").integer(compare::exit_code(comparison.verdict));
  json.key("summary").string(comparison.summary);
  json.key("mode").string(mode_name(comparison.mode));
  json.key("findings").begin_array();
  for (const compare::Finding& finding : comparison.findings) {
    json.begin_object();
    json.key("verdict").string(compare::name_of(finding.verdict));
    json.key("reason").string(finding.reason);
    json.end();
  }
  json.end();
  write_models(json, comparison);
  json.key("not_shared").strings(comparison.not_shared);
  write_runs(json, comparison);
  write_integers(json.key("missing_ranks"), comparison.missing_ranks);
  json.key("geometric_mean").begin_object();
  write_fields(json, speed_fields(comparison.mean_speed));
  json.end();
  json.key("setup").begin_object();
  for (const compare::Setting& setting : comparison.settings) {
    json.key(setting.name).strings(setting.values);
  }
  json.end();
  json.key("notes").strings(comparison.notes);
  json.key("warnings").strings(comparison.warnings);
  json.end();
  return json.text();
}

}  // namespace lockstep::report
