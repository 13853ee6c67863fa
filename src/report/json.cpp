#include "io/json_text.h"
#include "report/fields.h"
#include "report/reports.h"

namespace lockstep::report {
namespace {

using Json = io::OrderedJson;

Json models_of(const compare::Comparison& comparison) {
  Json models = Json::array();
  for (const compare::ModelOutcome& model : comparison.models) {
    Json& json = models.emplace_back(json_object(model_fields(comparison, model)));
    json["notes"] = model.judgement.notes;
    if (comparison.mode == compare::Mode::kFleet) json["bit_groups"] = model.bit_groups;
  }
  return models;
}

/// Only the models that did not pass, or a thousand runs would list sixteen thousand.
Json failed_models_of(const compare::Comparison& comparison, const compare::JudgedRun& run) {
  Json models = Json::array();
  for (size_t model = 0; model < run.cells.size(); ++model) {
    const std::optional<compare::Cell>& cell = run.cells[model];
    if (cell && !compare::is_pass(cell->judgement.verdict) && !cell->judgement.left_out) {
      const compare::Judgement& judgement = cell->judgement;
      models.push_back(json_object({{"name", comparison.models[model].name},
                                    {"verdict", std::string(compare::name_of(judgement.verdict))},
                                    count_field("first_unequal_step", judgement.first_unequal_step),
                                    {"reason", judgement.reason}}));
    }
  }
  return models;
}

void add_runs(Json& json, const compare::Comparison& comparison) {
  for (const char* key : {"runs", "outliers", "slow"}) json[key] = Json::array();
  for (size_t run = 0; run < comparison.runs.size(); ++run) {
    const compare::JudgedRun& outcome = comparison.run_outcomes[run];
    Json& entry = json["runs"].emplace_back(json_object(run_fields(comparison, run)));
    entry["failed_models"] = failed_models_of(comparison, outcome);
    if (outcome.outlier) json["outliers"].push_back(comparison.runs[run].path);
    if (!outcome.slow.empty()) json["slow"].push_back(comparison.runs[run].path);
  }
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
  Json json = {{"verdict", compare::name_of(comparison.verdict)},
               {"exit_code", compare::exit_code(comparison.verdict)},
               {"summary", comparison.summary},
               {"mode", mode_name(comparison.mode)},
               {"findings", Json::array()}};
  for (const compare::Finding& finding : comparison.findings) {
    json["findings"].push_back(
        {{"verdict", compare::name_of(finding.verdict)}, {"reason", finding.reason}});
  }
  json["models"] = models_of(comparison);
  json["not_shared"] = comparison.not_shared;
  add_runs(json, comparison);
  json["missing_ranks"] = comparison.missing_ranks;
  json["geometric_mean"] = json_object(speed_fields(comparison.mean_speed));
  json["setup"] = Json::object();
  for (const compare::Setting& setting : comparison.settings) {
    json["setup"][std::string(setting.name)] = setting.values;
  }
  json["notes"] = comparison.notes;
  json["warnings"] = comparison.warnings;
  return io::json_text(std::move(json));
}

}  // namespace lockstep::report
