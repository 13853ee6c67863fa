#pragma once

#include <optional>
#include <string_view>

namespace lockstep {

/// The dense bf16 FLOPs a second that its maker gives for a card of exactly this name. A slice of a
/// card has another name, and so none.
std::optional<double> published_bf16_peak(std::string_view card);

}  // namespace lockstep
