#pragma once

#include <string>

#include "lockstep/results.h"

namespace lockstep::report {

/// One audit for a terminal: a row an operator, what was not judged, and a last line of verdict.
std::string audit_report(const AuditRecord& audit);

/// Its last line.
std::string audit_verdict(const AuditRecord& audit);

}  // namespace lockstep::report
