#pragma once

// What tells a run from its copies, and a launch from the one before it in the same directory.

#include <filesystem>
#include <optional>
#include <string>

#include "lockstep/run.h"

namespace lockstep::ranks {

/// 128 random bits, as a UUID.
std::string random_id();

/// Ranks share only their result directory, so each launch is a numbered folder under
/// `<out>/.ranks/launches` with a seat for each rank. A rank joins the newest launch if that has
/// its size and job and the seat is free; otherwise it opens the next. A resuming rank needs only
/// the size to fit. Nothing if the directory cannot be written.
std::optional<LaunchRecord> join_launch(const std::filesystem::path& out, const Launch& launch,
                                        bool resume);

/// For the end of a run. A launch's first rank may have taken a seat that the launch before left
/// empty; it moves to the launch that the other ranks have opened since. `launch.record` is set.
LaunchRecord confirm_launch(const std::filesystem::path& out, const Launch& launch);

}  // namespace lockstep::ranks
