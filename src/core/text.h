#pragma once

#include <cstddef>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

/// "a, b, c", or "a, b and 5 more" where there are more than `most` parts.
std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ",
                 size_t most = std::numeric_limits<size_t>::max());

/// Appends what is not there yet.
void add_once(std::vector<std::string>& all, const std::string& one);

/// "1 model", "2 models".
std::string count_of(size_t count, std::string_view noun);

/// One word for a shell, in quotes if it needs them.
std::string shell_quoted(const std::string& word);

/// Of a library's message, which may go on with advice and a stack trace.
std::string first_line(std::string_view text);
std::string first_sentence(std::string_view text);

}  // namespace lockstep
