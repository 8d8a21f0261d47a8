#include "system/locked_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <tuple>

#include "memgauge/error.hpp"
#include "model/text.hpp"
#include "system/own_output.hpp"

namespace memgauge::system {
namespace {

/// Out of the way of programs that count on low descriptor numbers.
constexpr int lowest_descriptor = 200;

}  // namespace

LockedFile::LockedFile(const std::filesystem::path& folder, const std::string& stem,
                       std::string_view extension) {
  const OwnOutput own;
  for (int attempt = 1;; ++attempt) {
    path_ = folder / name_for(stem, attempt, extension);
    const int descriptor = ::open(path_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor >= 0) {
      adopt(descriptor);
      return;
    }
    if (const int error = errno; error != EEXIST) {
      throw Error("cannot write in " + in_quotes(folder.string()) + ": " + describe_errno(error));
    }
  }
}

void LockedFile::adopt(int descriptor) {
  descriptor_ = ::fcntl(descriptor, F_DUPFD_CLOEXEC, lowest_descriptor);
  if (descriptor_ < 0) {
    descriptor_ = descriptor;
  } else {
    ::close(descriptor);
  }
  struct stat status{};
  ::fstat(descriptor_, &status);
  device_ = status.st_dev;
  inode_ = status.st_ino;
  ::flock(descriptor_, LOCK_EX | LOCK_NB);  // Some file systems have no locks; that is no fault.
}

/// A program may close every descriptor and then open a file of its own under our number.
bool LockedFile::owns_descriptor() const {
  struct stat status{};
  return ::fstat(descriptor_, &status) == 0 && status.st_dev == device_ && status.st_ino == inode_;
}

int LockedFile::regain_descriptor() {
  if (owns_descriptor()) return 0;
  const OwnOutput own;
  const int descriptor = ::open(path_.c_str(), O_RDWR | O_CLOEXEC);
  if (descriptor < 0) return errno;
  adopt(descriptor);
  return 0;
}

bool LockedFile::is_deleted() const {
  struct stat status{};
  return ::fstat(descriptor_, &status) == 0 && status.st_ino == inode_ && status.st_nlink == 0;
}

std::string LockedFile::read(std::uint64_t offset, std::uint64_t count) {
  std::string bytes(count, '\0');
  if (regain_descriptor() != 0 ||
      ::pread(descriptor_, bytes.data(), count, static_cast<off_t>(offset)) != std::ssize(bytes)) {
    throw Error("cannot read back " + in_quotes(path_.string()));
  }
  return bytes;
}

void LockedFile::take_place_of(LockedFile& other) {
  const OwnOutput own;
  if (::rename(path_.c_str(), other.path_.c_str()) != 0) {
    const int error = errno;
    throw Error("cannot replace " + in_quotes(other.path_.string()) + ": " + describe_errno(error));
  }
  path_ = other.path_;
}

void LockedFile::remove() {
  const OwnOutput own;
  ::unlink(path_.c_str());
}

int LockedFile::append(std::string_view bytes) {
  if (const int error = regain_descriptor(); error != 0) return error;
  off_t end = size_;
  while (!bytes.empty()) {
    const ssize_t written = ::pwrite(descriptor_, bytes.data(), bytes.size(), end);
    if (written < 0) {
      const int error = errno;
      if (error == EINTR) continue;
      std::ignore = ::ftruncate(descriptor_, size_);
      return error;
    }
    bytes.remove_prefix(static_cast<std::size_t>(written));
    end += written;
  }
  size_ = end;
  return 0;
}

void LockedFile::reserve([[maybe_unused]] std::uint64_t bytes) const {
#ifdef __linux__
  ::fallocate(descriptor_, FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(bytes));
#endif
}

void LockedFile::close() {
  if (owns_descriptor()) ::close(descriptor_);
  descriptor_ = -1;
}

bool LockedFile::has_writer(const std::filesystem::path& path) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return false;
  const bool locked = ::flock(descriptor, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  struct stat opened{};
  struct stat named{};
  // Its writer has just put a smaller copy in its place.
  const bool was_replaced = ::fstat(descriptor, &opened) == 0 && opened.st_nlink == 0 &&
                            ::stat(path.c_str(), &named) == 0;
  ::close(descriptor);
  return locked || was_replaced;
}

}  // namespace memgauge::system
