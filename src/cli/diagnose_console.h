#pragma once

#include <string>

#include "cli/common/output.h"
#include "run/diagnosis.h"

namespace lockstep::cli {

/// What diagnose says as it goes: a line a probe, and which one is running.
class DiagnoseConsole : public Output {
 public:
  explicit DiagnoseConsole(const run::DiagnosisSettings& settings)
      : Output("diagnose", settings.run.launch), settings_(settings) {}

  void on_start(const Manifest& run) override;
  bool on_progress(const std::string& probe, int64_t round, int steps_done) override;
  void on_item(const Item& probe) override;

  /// The probes that were skipped, and what the sensors read.
  void print_summary(const Manifest& run);
  std::string verdict_line(const run::Outcome& outcome) const;

 private:
  const run::DiagnosisSettings& settings_;
  double last_reported_ = 0;
};

}  // namespace lockstep::cli
