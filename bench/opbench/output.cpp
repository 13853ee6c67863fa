#include "opbench/output.h"

#include <fmt/format.h>

#include <cmath>

#include "core/text.h"
#include "io/json_text.h"
#include "report/escape.h"
#include "report/row.h"

namespace lockstep::opbench {
namespace {

using Cells = std::vector<report::Field>;

const char* status_name(Status status) {
  return status == Status::kOk ? "ok" : status == Status::kFailed ? "failed" : "unsupported";
}

/// NaN unless positive: a backward time is a difference, which noise can push below zero.
double median_of(const Side& side) {
  return side.latency.seconds.median > 0 ? side.latency.seconds.median : kNotMeasured;
}

double speedup(const Row& row) {
  return median_of(row.reference) / median_of(row.fused);
}

double billions_a_second(double amount, const Side& side) {
  return amount / median_of(side) / 1e9;
}

double share_of_copy(const Row& row, const Side& side, const Setup& setup) {
  return row.bytes / median_of(side) / setup.copy_bytes_per_second;
}

/// Whether no row of its table has a fused side, which the heading then says once for all.
bool is_libtorch_alone(const Row& row) {
  return row.fused.status == Status::kUnsupported &&
         (row.family == Family::kShaped ||
          (row.family == Family::kLattice && row.precision != "fp32"));
}

std::string figure(double value, const char* unit = "") {
  if (!std::isfinite(value)) return "-";
  return fmt::format("{:.{}f}{}", value, value < 10 ? 2 : value < 100 ? 1 : 0, unit);
}

std::string percent(double share) {
  return std::isfinite(share) ? fmt::format("{:.0f}%", 100 * share) : "-";
}

std::string latency_text(const Side& side) {
  return fmt::format("{:>9} {:>4}", figure(1e6 * median_of(side)),
                     percent(side.latency.seconds.spread));
}

Cells setup_cells(const Setup& setup) {
  return {{"version", setup.build.version},
          {"git_commit", setup.build.git_commit},
          {"build_type", setup.build.build_type},
          {"torch", setup.torch},
          {"device", setup.device},
          {"device_name", setup.device_name},
          {"threads", static_cast<int64_t>(setup.threads)},
          {"copy_gb_per_second", setup.copy_bytes_per_second / 1e9}};
}

Cells row_cells(const Row& row, const Setup& setup) {
  Cells cells{{"op", row.op},
              {"size", row.size},
              {"mode", row.mode},
              {"reference", row.rival},
              {"status", std::string(status_name(row.status()))},
              {"problem", row.problem()},
              {"flops", row.flops},
              {"bytes", row.bytes},
              {"speedup", speedup(row)}};
  for (const Side* side : {&row.fused, &row.reference}) {
    const Cells own{{"error_over_budget", side->error_over_budget},
                    {"seconds", median_of(*side)},
                    {"seconds_low", side->latency.seconds.low},
                    {"seconds_high", side->latency.seconds.high},
                    {"spread", side->latency.seconds.spread},
                    {"samples", static_cast<int64_t>(side->latency.samples)},
                    {"graph", side->latency.graph},
                    {"gflop_per_second", billions_a_second(row.flops, *side)},
                    {"gb_per_second", billions_a_second(row.bytes, *side)},
                    {"share_of_copy", share_of_copy(row, *side, setup)}};
    for (report::Field cell : own) {
      cell.key.insert(0, side == &row.fused ? "fused_" : "reference_");
      cells.push_back(std::move(cell));
    }
  }
  cells.insert(cells.end(), {{"precision", std::string(row.precision)},
                             {"fused_status", std::string(status_name(row.fused.status))},
                             {"reference_status", std::string(status_name(row.reference.status))},
                             {"reference_operators", row.reference_operators}});
  return cells;
}

std::string csv_line_of(const Row& row, const Setup& setup, bool keys) {
  Cells cells = row_cells(row, setup);
  for (const report::Field& cell : setup_cells(setup)) cells.push_back(cell);
  return report::csv_line(cells, keys);
}

}  // namespace

std::string table_title(const Setup& setup) {
  return fmt::format("opbench {} ({}, {}), LibTorch {}\n{}: {}, {}; a copy moves {} GB/s\n",
                     setup.build.version, setup.build.git_commit, setup.build.build_type,
                     setup.torch, setup.device, report::printable(setup.device_name),
                     count_of(setup.threads, "thread"), figure(setup.copy_bytes_per_second / 1e9));
}

std::string table_heading(const Row& row) {
  if (row.family == Family::kOptimizer) {
    return fmt::format(
        "\n{} on {} parameters\n{:<9} {:<19} {:>9} {:>4} {:>9} {:>4} {:>8} {:>7} {}\n", row.op,
        row.size, "mode", "reference", "fused us", "IQR", "ref. us", "IQR", "speed-up", "GB/s",
        "of copy error");
  }
  const bool shaped = row.family == Family::kShaped;
  std::string title = fmt::format("{} at {}", shaped ? row.op : "operators", row.size);
  if (!shaped && row.precision != "fp32") title += fmt::format(" in {}", row.precision);
  if (is_libtorch_alone(row)) {
    title +=
        fmt::format("\nfused is unsupported: {}. The figures are LibTorch's.", row.fused.problem);
  }
  return fmt::format("\n{}\n{:<18} {:<7} {:>9} {:>4} {:>9} {:>4} {:>8} {:>7} {:>7} error\n", title,
                     shaped ? "precision" : "op", "mode", "fused us", "IQR", "ref. us", "IQR",
                     "speed-up", "GFLOP/s", "GB/s");
}

std::string table_line(const Row& row, const Setup& setup) {
  const bool optimizer = row.family == Family::kOptimizer;
  const std::string_view name = row.family == Family::kShaped ? row.precision : row.op;
  std::string line = optimizer ? fmt::format("{:<9} {:<19}", row.mode, row.rival)
                               : fmt::format("{:<18} {:<7}", name, row.mode);
  if (row.fused.status == Status::kOk || row.reference.status == Status::kOk) {
    const Side& rated = row.fused.status == Status::kUnsupported ? row.reference : row.fused;
    const std::string bandwidth = figure(billions_a_second(row.bytes, rated));
    const auto [left, right] =
        optimizer ? std::pair(bandwidth, percent(share_of_copy(row, rated, setup)))
                  : std::pair(figure(billions_a_second(row.flops, rated)), bandwidth);
    line += fmt::format(" {} {} {:>8} {:>7} {:>7} {:>5}", latency_text(row.fused),
                        latency_text(row.reference), figure(speedup(row), "x"), left, right,
                        figure(rated.error_over_budget));
  }
  const auto [status, problem] = is_libtorch_alone(row)
                                     ? std::pair(row.reference.status, row.reference.problem)
                                     : std::pair(row.status(), row.problem());
  if (status != Status::kOk) {
    line += fmt::format(" {}: {}", status_name(status), report::printable(problem));
  }
  return line + '\n';
}

std::string csv_text(const std::vector<Row>& rows, const Setup& setup) {
  std::string text = csv_line_of({}, setup, true);
  for (const Row& row : rows) text += csv_line_of(row, setup, false);
  return text;
}

std::string json_text(const std::vector<Row>& rows, const Setup& setup) {
  io::OrderedJson json = report::json_object(setup_cells(setup));
  json["rows"] = io::OrderedJson::array();
  for (const Row& row : rows) json["rows"].push_back(report::json_object(row_cells(row, setup)));
  return io::json_text(std::move(json));
}

}  // namespace lockstep::opbench
