#pragma once

#include "lockstep/zoo.h"

namespace lockstep::run {

struct ZooFile {
  std::vector<ModelDefinition> models;
  std::vector<std::string> warnings;  // of keys that have no effect
};

/// As `read_zoo`.
ZooFile read_zoo_file(const std::filesystem::path& path);

}  // namespace lockstep::run
