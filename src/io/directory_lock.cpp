#include "io/directory_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "lockstep/error.h"

namespace lockstep::io {
namespace {

bool still_names(const std::filesystem::path& path, int descriptor) {
  struct stat named = {};
  struct stat opened = {};
  return ::stat(path.c_str(), &named) == 0 && ::fstat(descriptor, &opened) == 0 &&
         named.st_dev == opened.st_dev && named.st_ino == opened.st_ino;
}

}  // namespace

// A file rather than the directory itself, because NFS locks only what is open for writing.
DirectoryLock::DirectoryLock(const std::filesystem::path& directory)
    : file_(directory / ".lockstep-lock") {
  std::error_code error;
  std::filesystem::create_directories(directory, error);
  if (error) {
    throw Error("cannot create the directory " + directory.string() + ": " + error.message());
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
    throw Error(directory.string() +
                " is in use: another run is writing to it. Wait for it, or choose another --out");
  }
}

DirectoryLock::~DirectoryLock() {
  ::unlink(file_.c_str());
  ::close(descriptor_);
}

}  // namespace lockstep::io
