#pragma once

#include <filesystem>

#include "lockstep/error.h"

namespace lockstep::io {

class DirectoryInUse : public Error {
 public:
  using Error::Error;
};

/// Creates a directory and keeps other writers out of it. The kernel holds the lock, so it ends
/// with its process, however that ends. Throws `Error` if the directory is taken or not writable.
class DirectoryLock {
 public:
  static constexpr const char* kFile = ".lockstep-lock";

  explicit DirectoryLock(const std::filesystem::path& directory);
  DirectoryLock(const DirectoryLock&) = delete;
  DirectoryLock& operator=(const DirectoryLock&) = delete;
  ~DirectoryLock();

  /// False on a file system that has no locks, as some clusters' are mounted.
  bool held() const { return held_; }

 private:
  std::filesystem::path file_;
  int descriptor_ = -1;
  bool held_ = false;
};

}  // namespace lockstep::io
