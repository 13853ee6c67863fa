#include "cli/common/values.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <sstream>
#include <utility>

#include "core/suggestion.h"
#include "lockstep/error.h"

namespace lockstep::cli {
namespace {

/// The verdict of one of CLI11's validators, in our words.
CLI::Validator worded(CLI::Validator validator,
                      std::function<std::string(const std::string& text)> complaint) {
  return {[validator = std::move(validator), complaint = std::move(complaint)](std::string& text) {
            const std::string typed = text;
            std::string problem;
            try {
              problem = validator(text);
            } catch (const CLI::ValidationError& error) {
              problem = error.what();
            }
            if (!problem.empty()) throw Error(complaint(typed));
            return problem;
          },
          ""};
}

/// CLI11 would take 010 for eight.
std::string respell_as_decimal(std::string& text) {
  std::erase(CLI::detail::trim(text), '_');
  if (text.starts_with('+')) text.erase(0, 1);
  while (text.size() > 1 && text.front() == '0') text.erase(0, 1);
  return text.find_first_not_of("0123456789") == std::string::npos ? "" : "not decimal";
}

}  // namespace

CLI::Validator whole_number(const std::string& flag, int64_t least, int64_t most) {
  const CLI::Range range(least, most);
  const auto check = [=](std::string& text) {
    const std::string problem = respell_as_decimal(text);
    return problem.empty() ? range(text) : problem;
  };
  return worded({check, ""}, [=](const std::string& text) {
    return fmt::format("{} takes a whole number from {} to {}, not '{}'", flag, least, most, text);
  });
}

CLI::Validator one_of(const std::string& flag, const std::vector<std::string>& choices) {
  return worded(CLI::IsMember(choices), [=](const std::string& text) {
    return fmt::format("{} does not take '{}'; {}", flag, text, suggest(text, choices));
  });
}

CLI::Validator seconds(const std::string& flag) {
  const CLI::AsNumberWithUnit unit(
      std::map<std::string, double>{{"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86400}},
      CLI::AsNumberWithUnit::CASE_SENSITIVE);
  return worded(unit & CLI::PositiveNumber, [=](const std::string& text) {
    return flag + " takes a time above 0, such as 90s, 30m, 8h or 2d, not '" + text + "'";
  });
}

std::set<std::string> select_names(const std::string& only, const std::vector<std::string>& names,
                                   const char* noun) {
  std::set<std::string> selected;
  std::istringstream list(only);
  for (std::string entry; std::getline(list, entry, ',');) {
    const std::string name = CLI::detail::trim_copy(entry);
    if (name.empty()) continue;
    if (std::find(names.begin(), names.end(), name) == names.end()) {
      throw Error(fmt::format("--only: there is no {} '{}'; {}", noun, name, suggest(name, names)));
    }
    selected.insert(name);
  }
  if (selected.empty()) throw Error(fmt::format("--only names no {}; --list shows them", noun));
  return selected;
}

}  // namespace lockstep::cli
