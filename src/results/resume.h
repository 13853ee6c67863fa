#pragma once

// What `--resume` may keep of an earlier run.

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "records/manifest.h"

namespace lockstep::results {

/// The models of the run in `directory` that finished without error and whose files are whole, and
/// those that gave a wrong result: a rare fault would pass on the second try.
std::vector<Item> settled_models(const std::filesystem::path& directory, const Manifest& run);

/// Why `wanted` cannot continue `earlier` and keep the models `kept`, one phrase a reason.
/// `definitions` maps a model's name to its JSON text.
std::vector<std::string> resume_conflicts(const Manifest& earlier, const std::vector<Item>& kept,
                                          const Manifest& wanted,
                                          const std::map<std::string, std::string>& definitions);

}  // namespace lockstep::results
