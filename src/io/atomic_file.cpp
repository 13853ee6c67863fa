#include "io/atomic_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "lockstep/error.h"

namespace lockstep::io {
namespace {

namespace fs = std::filesystem;

std::string last_error() {
  return std::generic_category().message(errno);
}

/// Makes a rename survive a power cut. Not every file system can, and the file is whole anyway.
void sync_directory(const fs::path& directory) {
  const int descriptor = ::open(directory.empty() ? "." : directory.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor >= 0) {
    ::fsync(descriptor);
    ::close(descriptor);
  }
}

}  // namespace

AtomicFile::AtomicFile(const fs::path& path) : path_(path) {
  std::error_code ignored;  // `open` reports whatever is wrong with the path
  const fs::file_status status = fs::status(path, ignored);
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    descriptor_ = ::open(path.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    if (fs::exists(status) && fs::is_symlink(path, ignored)) {
      path_ = fs::canonical(path, ignored);
    }
    partial_ = path_.parent_path() / ("." + path_.filename().string() + "." +
                                      std::to_string(::getpid()) + std::string(kPartialFileSuffix));
    descriptor_ =
        ::open(partial_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
  }
  if (descriptor_ < 0) {
    fail();
  }
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) {
    ::close(descriptor_);
  }
  if (!partial_.empty()) {
    ::unlink(partial_.c_str());
  }
}

void AtomicFile::fail() const {
  const std::string cause = last_error();
  throw Error("cannot write " + path_.string() + ": " + cause);
}

void AtomicFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(static_cast<size_t>(written));
    } else if (errno != EINTR) {
      fail();
    }
  }
}

void AtomicFile::commit() {
  if (partial_.empty()) {
    return;
  }
  // A network file system may report a full disk only now. EINVAL: this one cannot sync.
  if ((::fsync(descriptor_) != 0 && errno != EINVAL) ||
      ::rename(partial_.c_str(), path_.c_str()) != 0) {
    fail();
  }
  partial_.clear();
  sync_directory(path_.parent_path());
}

void write_file_atomically(const fs::path& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

std::string read_file(const fs::path& path, uint64_t limit) {
  const auto unreadable = [&](const std::string& cause) {
    return Error("cannot read " + path.string() + ": " + cause);
  };
  std::error_code error;
  const bool regular = fs::is_regular_file(path, error);
  const uint64_t size = regular ? fs::file_size(path, error) : 0;
  if (error || !regular) {
    throw unreadable(error ? error.message() : "it is not a regular file");
  }
  if (size > limit) {
    throw unreadable("it has " + std::to_string(size) + " bytes, and the limit is " +
                     std::to_string(limit));
  }
  const auto close = [](std::FILE* open_file) { static_cast<void>(std::fclose(open_file)); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rb"), close);
  if (!file) {
    throw unreadable(last_error());
  }
  std::string bytes(size, '\0');
  bytes.resize(std::fread(bytes.data(), 1, bytes.size(), file.get()));
  if (std::ferror(file.get()) != 0) {
    throw unreadable(last_error());
  }
  return bytes;
}

}  // namespace lockstep::io
