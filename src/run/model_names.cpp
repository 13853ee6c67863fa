#include "run/model_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "lockstep/error.h"
#include "results/manifest_file.h"

namespace lockstep::run {

void ModelNames::add(const std::string& name) {
  // Leaves room within a file name's 255 bytes for the suffixes of temporary files.
  constexpr size_t kMostBytes = 128;
  if (name.empty() || name.size() > kMostBytes) {
    throw Error(fmt::format("name: must have 1 to {} bytes", kMostBytes));
  }
  const auto refuse = [&](const char* why) {
    throw Error(fmt::format("name: '{}' {}", name, why));
  };
  std::string lower = name;
  for (char& letter : lower) {
    const auto byte = static_cast<unsigned char>(letter);
    // Not quoted, since a zero would end the message.
    if (byte < ' ' || byte == 0x7F) throw Error("name: holds a control character");
    letter = static_cast<char>(std::tolower(byte));
  }
  if (!results::is_folder_name(lower)) {
    refuse("cannot name a folder: it has a slash, starts with a dot or is manifest.json");
  }
  if (name.find(',') != std::string::npos || name.front() == ' ' || name.back() == ' ') {
    refuse("has a comma, or a space at one end, so --only could not select it");
  }
  if (lower.starts_with("rank-")) refuse("would be taken for the folder of a launcher's rank");
  if (lower.ends_with(".head")) refuse("would be taken for another model's head under --init");
  if (!lower_case_.insert(lower).second) refuse("is used twice");
  if (lower_case_.size() > results::kMaxModels) {
    throw Error(fmt::format("name: a zoo has at most {} models", results::kMaxModels));
  }
}

}  // namespace lockstep::run
