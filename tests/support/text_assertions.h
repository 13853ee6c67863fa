#pragma once

#include <gtest/gtest.h>

#include <string>
#include <string_view>

#include "lockstep/error.h"

namespace lockstep::testing {

inline ::testing::AssertionResult contains(std::string_view text, std::string_view part) {
  if (text.find(part) != std::string_view::npos) {
    return ::testing::AssertionSuccess() << "\"" << part << "\" is in: " << text;
  }
  return ::testing::AssertionFailure() << "\"" << part << "\" is not in: " << text;
}

/// Whether `action` throws an `Error` whose message has `part` in it.
template <typename Action>
::testing::AssertionResult fails_with(std::string_view part, Action action) {
  try {
    action();
  } catch (const Error& error) {
    return contains(error.what(), part);
  }
  return ::testing::AssertionFailure() << "nothing was thrown; expected \"" << part << "\"";
}

}  // namespace lockstep::testing
