#pragma once

// The audits of LibTorch's operators, with runs side by side.

#include <map>
#include <string>
#include <vector>

#include "report/document.h"

namespace lockstep::report {

/// One run of a pair, or all of a fleet's that share a device, driver and LibTorch.
struct AuditColumn {
  std::string title;
  std::map<std::string, OperatorRecord> operators;  // over all models
};

/// Only the columns that hold an audit.
std::vector<AuditColumn> audit_columns(const Comparison& comparison);

/// A row an operator.
Section operators_section(const std::vector<AuditColumn>& columns);

/// The worst operator, and how many were not judged.
std::string audit_note(const AuditColumn& column);

}  // namespace lockstep::report
