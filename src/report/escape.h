#pragma once

// Names, paths and messages come from other machines. These keep them text in every format.

#include <string>
#include <string_view>

namespace lockstep::report {

/// Valid UTF-8 on one line, with control and direction-changing characters spelt out as \u001b.
std::string printable(std::string_view text);

/// For HTML and XML, in content and in quoted attributes.
std::string escape_xml(std::string_view text);

std::string escape_markdown(std::string_view text);

/// For the quoted value of a label.
std::string escape_prometheus(std::string_view text);

/// One quoted CSV field that no spreadsheet takes for a formula.
std::string escape_csv(std::string_view text);

}  // namespace lockstep::report
