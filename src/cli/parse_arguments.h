#pragma once

#include <CLI/CLI.hpp>
#include <filesystem>
#include <iostream>
#include <string>

#include "lockstep/error.h"

namespace lockstep::cli {

/// Puts what the user typed before the program's name, such as "lockstep-" or "./run ", in place of
/// each @ in `text`.
inline std::string with_typed_names(const std::string& text, const std::string& program,
                                    const std::filesystem::path& typed) {
  const std::string name = typed.is_absolute() ? typed.filename() : typed;
  return CLI::detail::find_and_replace(
      text, "@", name.ends_with(program) ? name.substr(0, name.size() - program.size()) : "");
}

/// False if the arguments asked for the help or the version, which is then shown. Throws `Error`.
inline bool parse_arguments(CLI::App& app, int argc, char** argv) {
  const auto typed = [program = app.get_name(), argv](const std::string& text) {
    return with_typed_names(text, program, argv[0]);
  };
  app.name(typed("@" + app.get_name()));
  app.description(typed(app.get_description()));
  // Newer versions of CLI11 reflow a footer, which would spoil its examples.
  const std::string footer = typed(app.get_footer());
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
