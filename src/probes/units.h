#pragma once

#include <string>

#include "device/card_traits.h"

namespace lockstep::probes {

/// The types of matrix instruction that code compiled for `code_version` runs on this card, in
/// words. Throws `WrongBuild` if the card has more.
std::string matrix_coverage(const Card& card, int code_version);

}  // namespace lockstep::probes
