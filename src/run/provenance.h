#pragma once

// What a manifest says of the request, the host and the card, and how a stop gets into it. None of
// this depends on what the run does.

#include <string>
#include <vector>

#include "device/nvml.h"
#include "lockstep/run.h"

namespace lockstep::run {

/// A new, unfinished run: all that is known of it before its device is open.
Manifest begin_record(const RunSettings& settings);
/// `run` describes the request.
Manifest begin_record(Manifest run, const std::optional<Launch>& launch);

void describe_gpu(const Nvml& nvml, MachineRecord& machine);

/// A warning if the card's ECC counts have risen since the run began.
std::vector<std::string> ecc_warnings(const MachineRecord& machine);

/// Records that a run stopped before it wrote a manifest, so that an earlier run's pass does not
/// stand in its place. A run that was to be resumed stays as it is. Throws `Error` on failed I/O.
Manifest record_failed_start(const RunSettings& settings, const StopRecord& stop);
void record_failed_start(const RunSettings& settings, const char* cause, const std::string& why);

}  // namespace lockstep::run
