#pragma once

#include <stdexcept>

namespace lockstep {

/// Bad usage, bad input or failed I/O. The message names the cause and is fit to show a user.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace lockstep
