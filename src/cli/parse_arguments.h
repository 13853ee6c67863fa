#pragma once

#include <CLI/CLI.hpp>
#include <string>

#include "lockstep/error.h"

namespace lockstep::cli {

/// False if the arguments asked for the help or the version, which is then shown. Throws `Error`.
inline bool parse_arguments(CLI::App& app, int argc, char** argv) {
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help_or_version) {
    app.exit(help_or_version);
    return false;
  } catch (const CLI::ParseError& error) {
    throw Error(std::string(error.what()) + "; see --help");
  }
  return true;
}

}  // namespace lockstep::cli
