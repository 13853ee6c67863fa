#pragma once

#include <CLI/CLI.hpp>
#include <iostream>
#include <string>

#include "lockstep/error.h"

namespace lockstep::cli {

/// False if the arguments asked for the help or the version, which is then shown. Throws `Error`.
inline bool parse_arguments(CLI::App& app, int argc, char** argv) {
  // Newer versions of CLI11 reflow a footer, which would spoil its examples.
  const std::string footer = app.get_footer();
  app.footer("");
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help_or_version) {
    app.exit(help_or_version);
    if (help_or_version.get_name() == "CallForHelp") std::cout << footer << '\n';
    return false;
  } catch (const CLI::ParseError& error) {
    // They also begin some messages with the program's name, which the caller adds to all.
    const std::string message = error.what();
    const std::string name = app.get_name() + ": ";
    throw Error(message.substr(message.starts_with(name) ? name.size() : 0) + "; see --help");
  }
  return true;
}

}  // namespace lockstep::cli
