#pragma once

// The container of `torch.save`: a zip archive of uncompressed records in one folder.

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "io/atomic_file.h"

namespace lockstep::checkpoint {

/// Record name, without the folder, to its bytes inside the archive.
using ZipRecords = std::map<std::string_view, std::string_view>;

/// Checks every bound and checksum. Throws `Error`.
ZipRecords read_zip(std::string_view archive);

/// The same records always give the same bytes. Each has less than 4 GiB.
class ZipWriter {
 public:
  explicit ZipWriter(const std::filesystem::path& path) : file_(path) {}

  void add(const std::string& name, std::string_view bytes);
  void commit();

 private:
  io::AtomicFile file_;
  std::string directory_;
  uint64_t offset_ = 0;
  uint16_t count_ = 0;
};

}  // namespace lockstep::checkpoint
