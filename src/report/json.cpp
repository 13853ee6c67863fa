#include "io/json_text.h"
#include "report/actions.h"
#include "report/conclusion.h"
#include "report/fields.h"
#include "report/operators.h"
#include "report/reports.h"

namespace lockstep::report {
namespace {

using Json = io::OrderedJson;

Json object_of(Fields fields, const Fields& more) {
  fields.insert(fields.end(), more.begin(), more.end());
  return json_object(fields);
}

/// Only the items that did not pass, or a thousand runs would list sixteen thousand.
Json failed_items_of(const Comparison& comparison, const RunRow& row) {
  Json items = Json::array();
  for (size_t column = 0; column < row.cells.size(); ++column) {
    const std::optional<Cell>& cell = row.cells[column];
    if (!cell || !is_failure(cell->verdict) || cell->left_out) continue;
    items.push_back(object_of(verdict_fields(cell->verdict, cell->blamed),
                              {{"name", comparison.columns[column].name},
                               count_field("first_unequal_step", cell->first_unequal_step),
                               {"reason", cell->reason}}));
  }
  return items;
}

void add_table(Json& json, const Comparison& comparison) {
  for (const ItemColumn& column : comparison.columns) {
    Json& entry = json["models"].emplace_back(json_object(item_fields(comparison, column)));
    entry["notes"] = column.gravest.notes;
    if (comparison.layout == Layout::kFleet) entry["bit_groups"] = column.bit_groups;
  }
  for (size_t run = 0; run < comparison.runs.size(); ++run) {
    const RunRow& row = comparison.rows[run];
    const std::string& path = comparison.runs[run].path;
    json["runs"].emplace_back(json_object(run_fields(comparison, run)))["failed_models"] =
        comparison.layout == Layout::kFleet ? failed_items_of(comparison, row) : Json::array();
    if (row.outlier) json["outliers"].push_back(path);
    if (row.topics.contains(Finding::Topic::kSlow)) json["slow"].push_back(path);
    if (row.topics.contains(Finding::Topic::kHot)) json["hot"].push_back(path);
  }
}

Json object_of(const Action& action, const Fields& more) {
  Json json = object_of(verdict_fields(action.verdict, action.culprit),
                        {{"host", action.host}, {"reason", action.finding}});
  json["gpu_uuids"] = action.gpu_uuids;
  json["runs"] = action.paths;
  json.update(json_object(more));
  return json;
}

void add_findings(Json& json, const Comparison& comparison) {
  for (const Action& action : actions_of(comparison)) {
    json["actions"].push_back(
        object_of(action, {{"figure", action.figure}, {"advice", action.advice}}));
  }
  for (const Action& machine : bad_machines(comparison))
    json["bad_machines"].push_back(object_of(machine, {}));
  for (const Finding& finding : comparison.findings) {
    if (!is_failure(finding.what.verdict) || finding.topic == Finding::Topic::kCells) continue;
    json["findings"].push_back(object_of(
        verdict_fields(finding.what.verdict, finding.what.culprit),
        {{"host", host_of(comparison, finding)}, {"reason", finding_text(comparison, finding)}}));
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

}  // namespace

std::string json_report(const Comparison& comparison) {
  constexpr std::array kLayouts = {"scorecard", "pair", "fleet"};
  Json json = object_of(
      verdict_fields(comparison.verdict, comparison.culprit),
      {{"exit_code", int64_t{words_of(comparison.verdict).exit_code}},
       {"summary", tally(comparison)},
       {"conclusion", conclusion(comparison)},
       {"mode", kLayouts.at(static_cast<size_t>(comparison.layout))},
       comparison.has_baseline() ? Field{"baseline", comparison.options.baseline}
                                 : Field{"baseline"},
       comparison.first_bad ? Field{"first_bad", comparison.runs[*comparison.first_bad].path}
                            : Field{"first_bad"}});
  for (const char* key : {"actions", "bad_machines", "findings", "models", "runs", "outliers",
                          "slow", "hot", "scaling"}) {
    json[key] = Json::array();
  }
  add_findings(json, comparison);
  add_table(json, comparison);
  json["not_shared"] = comparison.not_shared;
  json["missing_ranks"] = comparison.missing_ranks;
  json["geometric_mean"] = json_object(ratio_fields(comparison.mean_speed));
  const compare::Gate gate = comparison.gate.value_or(compare::Gate{});
  json["gate_trips_at"] = json_object(
      {{"mean", gate.mean}, {"one_model", gate.one_model}, {"whole_loop", gate.whole_loop}});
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
