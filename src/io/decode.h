#pragma once

#include <string>

namespace lockstep::io {

/// A file's bytes as UTF-8 without a byte order mark, whichever form of Unicode it was saved in.
/// What is broken there stays broken. A build without RapidJSON takes every file for UTF-8.
std::string decode_text(std::string bytes);

}  // namespace lockstep::io
