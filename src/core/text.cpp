#include "core/text.h"

#include <algorithm>
#include <cctype>

namespace lockstep {

std::string join(const std::vector<std::string>& parts, std::string_view separator, size_t most) {
  std::string text;
  for (size_t i = 0; i < parts.size() && i < most; ++i) {
    text.append(i == 0 ? "" : separator).append(parts[i]);
  }
  return parts.size() > most ? text + " and " + std::to_string(parts.size() - most) + " more"
                             : text;
}

void add_once(std::vector<std::string>& all, const std::string& one) {
  if (std::ranges::count(all, one) == 0) all.push_back(one);
}

std::string count_of(size_t count, std::string_view noun) {
  return std::to_string(count).append(" ").append(noun).append(count == 1 ? "" : "s");
}

std::string shell_quoted(const std::string& word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("_-./").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? R"('\'')" : std::string(1, c);
  return quoted + "'";
}

std::string first_line(std::string_view text) {
  return std::string(text.substr(0, text.find('\n')));
}

std::string first_sentence(std::string_view text) {
  return first_line(text.substr(0, text.find(". ")));
}

}  // namespace lockstep
