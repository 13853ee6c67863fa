#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

/// The names that `typed` may have meant, best first; at most three, and none if none is close.
std::vector<std::string> close_names(std::string_view typed, const std::vector<std::string>& names);

/// "did you mean a or b?", or else "choose from a, b, c".
std::string suggest(std::string_view typed, const std::vector<std::string>& names);

}  // namespace lockstep
