#include "io/json_text.h"
#include "report/conclusion.h"
#include "report/fields.h"
#include "report/machines.h"
#include "report/operators.h"
#include "report/reports.h"

namespace lockstep::report {
namespace {

using Json = io::OrderedJson;

Json models_of(const Comparison& comparison) {
  Json models = Json::array();
  for (const ModelOutcome& model : comparison.models) {
    Json& json = models.emplace_back(json_object(model_fields(comparison, model)));
    json["notes"] = model.judgement.notes;
    if (comparison.mode == Mode::kFleet) json["bit_groups"] = model.bit_groups;
  }
  return models;
}

/// Only the models that did not pass, or a thousand runs would list sixteen thousand.
Json failed_models_of(const Comparison& comparison, const JudgedRun& run) {
  Json models = Json::array();
  for (size_t model = 0; model < run.cells.size(); ++model) {
    const std::optional<Cell>& cell = run.cells[model];
    if (cell && exit_code(cell->judgement.verdict) != 0 && !cell->judgement.left_out) {
      const Judgement& judgement = cell->judgement;
      models.push_back(json_object({{"name", comparison.models[model].name},
                                    {"verdict", std::string(name_of(judgement.verdict))},
                                    cause_field(cause_of(finding_of(judgement))),
                                    count_field("first_unequal_step", judgement.first_unequal_step),
                                    {"reason", judgement.reason}}));
    }
  }
  return models;
}

void add_runs(Json& json, const Comparison& comparison) {
  for (const char* key : {"runs", "outliers", "slow", "hot"}) json[key] = Json::array();
  for (size_t run = 0; run < comparison.runs.size(); ++run) {
    const JudgedRun& outcome = comparison.run_outcomes[run];
    Json& entry = json["runs"].emplace_back(json_object(run_fields(comparison, run)));
    entry["failed_models"] = failed_models_of(comparison, outcome);
    if (outcome.outlier) json["outliers"].push_back(comparison.runs[run].path);
    if (!outcome.slow.empty()) json["slow"].push_back(comparison.runs[run].path);
    if (!outcome.hot.empty()) json["hot"].push_back(comparison.runs[run].path);
  }
}

Json verdict_of(const Finding& finding, const std::string& host, const std::string& reason) {
  return json_object({{"verdict", std::string(name_of(finding.verdict))},
                      cause_field(cause_of(finding)),
                      {"host", host},
                      {"reason", reason}});
}

void add_findings(Json& json, const Comparison& comparison) {
  for (const char* key : {"bad_machines", "findings"}) json[key] = Json::array();
  for (const BadMachine& machine : bad_machines(comparison)) {
    Json& entry =
        json["bad_machines"].emplace_back(verdict_of(machine.gravest, machine.host, machine.text));
    entry["gpu_uuids"] = machine.gpu_uuids;
    entry["runs"] = machine.paths;
  }
  for (const Finding& finding : comparison.findings) {
    const std::string& host =
        finding.run ? comparison.runs[*finding.run].record.machine.host : finding.host;
    json["findings"].push_back(verdict_of(finding, host, finding_text(comparison, finding)));
  }
}

Json audits_of(const Comparison& comparison) {
  Json audits = Json::array();
  for (const AuditColumn& column : audit_columns(comparison)) {
    Json operators = Json::object();
    for (const auto& [name, audited] : column.operators) {
      operators[name] = json_object({{"calls", audited.calls},
                                     {"judged", audited.judged},
                                     {"worst_share", audited.worst_share},
                                     {"not_judged", audited.not_judged}});
    }
    audits.push_back({{"title", column.title}, {"operators", std::move(operators)}});
  }
  return audits;
}

std::string_view mode_name(Mode mode) {
  switch (mode) {
    case Mode::kScorecard:
      return "scorecard";
    case Mode::kPair:
      return "pair";
    default:
      return "fleet";
  }
}

}  // namespace

std::string json_report(const Comparison& comparison) {
  const auto path_field = [&](const char* key, std::optional<size_t> run) {
    return run ? Field{key, comparison.runs[*run].path} : Field{key, {}};
  };
  Json json = json_object(
      {{"verdict", std::string(name_of(comparison.verdict))},
       cause_field(comparison.cause),
       {"exit_code", int64_t{exit_code(comparison.verdict)}},
       {"summary", comparison.summary},
       {"conclusion", conclusion(comparison)},
       {"mode", std::string(mode_name(comparison.mode))},
       path_field("baseline", comparison.has_baseline ? std::optional<size_t>(0) : std::nullopt),
       path_field("first_bad", comparison.first_bad)});
  add_findings(json, comparison);
  json["models"] = models_of(comparison);
  json["not_shared"] = comparison.not_shared;
  add_runs(json, comparison);
  json["missing_ranks"] = comparison.missing_ranks;
  json["geometric_mean"] = json_object(speed_fields(comparison.mean_speed));
  const compare::Gate gate = comparison.gate.value_or(compare::Gate{});
  json["gate_trips_at"] = json_object(
      {{"mean", gate.mean}, {"one_model", gate.one_model}, {"whole_loop", gate.whole_loop}});
  json["scaling"] = Json::array();
  for (const compare::Scaling& scaling : comparison.scaling) {
    json["scaling"].push_back(json_object({{"path", scaling.path},
                                           {"ranks", scaling.ranks},
                                           {"base_path", scaling.base_path},
                                           {"base_ranks", scaling.base_ranks},
                                           {"speedup", scaling.speedup},
                                           {"efficiency", scaling.efficiency}}));
  }
  json["audits"] = audits_of(comparison);
  json["setup"] = Json::object();
  for (const compare::Setting& setting : comparison.settings) {
    json["setup"][std::string(setting.name)] = setting.values;
  }
  json["notes"] = comparison.notes;
  json["warnings"] = comparison.warnings;
  return io::json_text(std::move(json));
}

}  // namespace lockstep::report
