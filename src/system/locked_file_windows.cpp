#ifdef _WIN32

#include <fcntl.h>
#include <io.h>
#include <share.h>
#include <sys/stat.h>

#include "memgauge/error.hpp"
#include "model/text.hpp"
#include "system/locked_file.hpp"

// The lock is the refusal to share the file with another writer.
namespace memgauge::system {
namespace {

int open_alone(const std::filesystem::path& path, int flags) {
  return ::_wsopen(path.c_str(), _O_RDWR | _O_BINARY | _O_NOINHERIT | flags, _SH_DENYWR,
                   _S_IREAD | _S_IWRITE);
}

}  // namespace

LockedFile::LockedFile(const std::filesystem::path& folder, const std::string& stem,
                       std::string_view extension) {
  for (int attempt = 1; descriptor_ < 0; ++attempt) {
    path_ = folder / name_for(stem, attempt, extension);
    descriptor_ = open_alone(path_, _O_CREAT | _O_EXCL);
    if (const int error = errno; descriptor_ < 0 && error != EEXIST) {
      throw Error("cannot write in " + in_quotes(folder.string()) + ": " + describe_errno(error));
    }
  }
}

int LockedFile::regain_descriptor() {
  if (descriptor_ < 0) descriptor_ = open_alone(path_, 0);
  return descriptor_ < 0 ? errno : 0;
}

bool LockedFile::is_deleted() const { return false; }

std::string LockedFile::read(std::uint64_t offset, std::uint64_t count) {
  std::string bytes(count, '\0');
  if (regain_descriptor() != 0 ||
      ::_lseeki64(descriptor_, static_cast<std::int64_t>(offset), SEEK_SET) < 0 ||
      ::_read(descriptor_, bytes.data(), static_cast<unsigned>(count)) != std::ssize(bytes)) {
    throw Error("cannot read back " + in_quotes(path_.string()));
  }
  return bytes;
}

void LockedFile::take_place_of(LockedFile& other) {
  close();
  other.close();
  std::error_code error;
  std::filesystem::rename(path_, other.path_, error);
  if (error)
    throw Error("cannot replace " + in_quotes(other.path_.string()) + ": " + error.message());
  path_ = other.path_;
}

void LockedFile::remove() {
  close();
  std::error_code ignored;
  std::filesystem::remove(path_, ignored);
}

int LockedFile::append(std::string_view bytes) {
  if (const int error = regain_descriptor(); error != 0) return error;
  ::_lseeki64(descriptor_, size_, SEEK_SET);
  if (::_write(descriptor_, bytes.data(), static_cast<unsigned>(bytes.size())) !=
      std::ssize(bytes)) {
    ::_chsize_s(descriptor_, size_);
    return ENOSPC;
  }
  size_ += std::ssize(bytes);
  return 0;
}

void LockedFile::reserve(std::uint64_t /*bytes*/) const {}

void LockedFile::close() {
  if (descriptor_ >= 0) ::_close(descriptor_);
  descriptor_ = -1;
}

bool LockedFile::has_writer(const std::filesystem::path& path) {
  const int descriptor = ::_wsopen(path.c_str(), _O_RDONLY | _O_NOINHERIT, _SH_DENYWR);
  if (descriptor >= 0) ::_close(descriptor);
  return descriptor < 0 && errno == EACCES;
}

}  // namespace memgauge::system

#endif
