#pragma once

#include <string>

#include "lockstep/results.h"

namespace lockstep::results {

/// What a model that passed was held to, in plain words and with any sizes that shrank, such as
/// "ok: matches the known answers and float64; operators audited". Ignores `run.models`.
std::string evidence_text(const RunRecord& run, const ModelRecord& model);

}  // namespace lockstep::results
