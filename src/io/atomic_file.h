#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace lockstep::io {

/// Ends the name of a file that is still being written. Only a killed process leaves one behind.
inline constexpr std::string_view kPartialFileSuffix = ".lockstep-partial";

/// A file that appears whole on `commit`, or not at all. Every failure throws `Error`.
/// A device or a pipe cannot be replaced, so it is written directly.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  void commit();

 private:
  [[noreturn]] void fail() const;

  std::filesystem::path path_;
  std::filesystem::path partial_;  // empty when writing directly, and after `commit`
  int descriptor_ = -1;
};

void write_file_atomically(const std::filesystem::path& path, std::string_view bytes);

/// Reads a regular file of at most `limit` bytes. Throws `Error` naming the file.
std::string read_file(const std::filesystem::path& path, uint64_t limit);

}  // namespace lockstep::io
