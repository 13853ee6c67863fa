#include "io/directory_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <optional>
#include <string>
#include <system_error>

namespace lockstep::io {
namespace {

bool still_names(const std::filesystem::path& path, int descriptor) {
  struct stat named = {};
  struct stat opened = {};
  return ::stat(path.c_str(), &named) == 0 && ::fstat(descriptor, &opened) == 0 &&
         named.st_dev == opened.st_dev && named.st_ino == opened.st_ino;
}

/// The system says only "File exists" of one.
std::optional<std::string> dangling_link_in(const std::filesystem::path& path) {
  std::filesystem::path start;
  for (const std::filesystem::path& part : path) {
    start /= part;
    std::error_code ignored;
    const std::filesystem::path target = std::filesystem::read_symlink(start, ignored);
    if (!target.empty() && !std::filesystem::exists(start, ignored)) {
      return start.string() + " is a link to " + target.string() + ", which does not exist";
    }
  }
  return std::nullopt;
}

}  // namespace

// A file rather than the directory itself, because NFS locks only what is open for writing.
DirectoryLock::DirectoryLock(const std::filesystem::path& directory) : file_(directory / kFile) {
  std::error_code error;
  std::filesystem::create_directories(directory, error);
  if (error) {
    throw Error("cannot create the directory " + directory.string() + ": " +
                dangling_link_in(directory).value_or(error.message()));
  }
  descriptor_ = ::open(file_.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
  if (descriptor_ < 0) {
    const std::string cause = std::generic_category().message(errno);
    throw Error("cannot write in " + directory.string() + ": " + cause);
  }
  held_ = ::flock(descriptor_, LOCK_EX | LOCK_NB) == 0;
  // A lock on a file that its last holder has just removed would keep nobody out.
  if (held_ ? !still_names(file_, descriptor_) : errno == EWOULDBLOCK) {
    ::close(descriptor_);
    throw DirectoryInUse(
        directory.string() +
        " is in use: another run is writing to it. Wait for it, or choose another --out");
  }
}

DirectoryLock::~DirectoryLock() {
  ::unlink(file_.c_str());
  ::close(descriptor_);
}

}  // namespace lockstep::io
