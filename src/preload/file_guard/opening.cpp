// libc's ways to open and to write a file.
#include <sys/random.h>
#include <sys/uio.h>

#include <cstdio>

#include "preload/file_guard/kernel.hpp"
#include "preload/file_guard/overlay.hpp"

namespace memgauge::file_guard {
namespace {

constexpr std::size_t smallest_hole = 1U << 20U;

int open_in_view(int folder, const char* path, int flags, mode_t mode) {
  return Target(folder, path, flags).run([=](int at, const char* real) {
    return kernel::call(SYS_openat, at, real, flags, mode);
  });
}

int flags_of(std::string_view mode) {
  mode = before(mode, mode.find(','));
  const auto has = [mode](char letter) { return mode.find(letter) != std::string_view::npos; };
  if (!has('w') && !has('a')) return has('+') ? O_RDWR : O_RDONLY;
  return O_WRONLY | O_CREAT | (has('w') ? O_TRUNC : 0) | (has('x') ? O_EXCL : 0);
}

/// Fills in a template's six X's until `make` finds a name that is free.
template <class Make>
int make_unique(char* path, int suffix_length, Make make) {
  const std::size_t length = std::strlen(path);
  const std::size_t tail = 6 + static_cast<std::size_t>(suffix_length);
  if (length < tail || std::strncmp(path + length - tail, "XXXXXX", 6) != 0)
    return kernel::fail(EINVAL);
  for (int attempt = 0; attempt < 1000; ++attempt) {
    std::array<unsigned char, 6> random{};
    if (::getrandom(random.data(), random.size(), 0) < 0) return -1;
    std::ranges::transform(random, path + length - tail,
                           [](unsigned char byte) { return static_cast<char>('a' + (byte % 26)); });
    if (const int result = make(); result >= 0 || errno != EEXIST) return result;
  }
  return -1;
}

int make_temporary(char* path, int suffix_length, int flags) {
  return make_unique(path, suffix_length, [=] {
    return open_in_view(AT_FDCWD, path, O_RDWR | O_CREAT | O_EXCL | flags, 0600);
  });
}

/// A checkpoint from the virtual GPU is gigabytes of zeros, which need no room on the disk.
bool append_as_hole(int descriptor, const void* data, std::size_t size) {
  const auto* const bytes = static_cast<const char*>(data);
  if (size < smallest_hole || !is_guarding() || bytes[0] != 0 ||
      std::memcmp(bytes, bytes + 1, size - 1) != 0) {
    return false;
  }
  Path name;
  bool in_overlay = false;
  struct stat status{};
  if (!name_of_descriptor(descriptor, name, &in_overlay) || !in_overlay ||
      kernel::call(SYS_fstat, descriptor, &status) != 0 || !S_ISREG(status.st_mode) ||
      ::lseek(descriptor, 0, SEEK_CUR) != status.st_size) {
    return false;
  }
  const off_t end = status.st_size + static_cast<off_t>(size);
  return ::ftruncate(descriptor, end) == 0 && ::lseek(descriptor, end, SEEK_SET) == end;
}

}  // namespace

// The mode is read whether or not it was passed, which these processors' conventions allow.
#define OPENS(name)                                               \
  REPLACES(int, name, const char* path, int flags, mode_t mode) { \
    return open_in_view(AT_FDCWD, path, flags, mode);             \
  }
#define OPENS_AT(name)                                                        \
  REPLACES(int, name, int folder, const char* path, int flags, mode_t mode) { \
    return open_in_view(folder, path, flags, mode);                           \
  }
#define CREATES(name)                                                        \
  REPLACES(int, name, const char* path, mode_t mode) {                       \
    return open_in_view(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC, mode); \
  }
#define OPENS_STREAM(name, reopen)                                                            \
  REPLACES(FILE*, name, const char* path, const char* mode) {                                 \
    return Target(AT_FDCWD, path, flags_of(mode)).run([=](int /*folder*/, const char* real) { \
      return ORIGINAL(name)(real, mode);                                                      \
    });                                                                                       \
  }                                                                                           \
  REPLACES(FILE*, reopen, const char* path, const char* mode, FILE* stream) {                 \
    return Target(AT_FDCWD, path, flags_of(mode)).run([=](int /*folder*/, const char* real) { \
      return ORIGINAL(reopen)(real, mode, stream);                                            \
    });                                                                                       \
  }
#define MAKES_TEMPORARY(bits)                                                                     \
  REPLACES(int, mkstemp##bits, char* path) { return make_temporary(path, 0, 0); }                 \
  REPLACES(int, mkostemp##bits, char* path, int flags) { return make_temporary(path, 0, flags); } \
  REPLACES(int, mkstemps##bits, char* path, int suffix) {                                         \
    return make_temporary(path, suffix, 0);                                                       \
  }                                                                                               \
  REPLACES(int, mkostemps##bits, char* path, int suffix, int flags) {                             \
    return make_temporary(path, suffix, flags);                                                   \
  }

// clang-format off
// NOLINTBEGIN(bugprone-reserved-identifier): libc's names.
OPENS(open) OPENS(open64) OPENS(__open_2) OPENS(__open64_2)
OPENS_AT(openat) OPENS_AT(openat64) OPENS_AT(__openat_2) OPENS_AT(__openat64_2)
// NOLINTEND(bugprone-reserved-identifier)
CREATES(creat) CREATES(creat64)
OPENS_STREAM(fopen, freopen) OPENS_STREAM(fopen64, freopen64)
MAKES_TEMPORARY() MAKES_TEMPORARY(64)
    // clang-format on

    REPLACES(char*, mkdtemp, char* path) {
  return make_unique(path, 0, [=] { return make_folder(AT_FDCWD, path, 0700); }) == 0 ? path
                                                                                      : nullptr;
}

REPLACES(ssize_t, write, int descriptor, const void* data, std::size_t size) {
  if (append_as_hole(descriptor, data, size)) return static_cast<ssize_t>(size);
  return ORIGINAL(write)(descriptor, data, size);
}

/// libstdc++'s streams write what they have buffered together with a large block.
REPLACES(ssize_t, writev, int descriptor, const iovec* parts, int count) {
  if (count != 2 || parts[1].iov_len < smallest_hole || ::lseek(descriptor, 0, SEEK_CUR) < 0) {
    return ORIGINAL(writev)(descriptor, parts, count);
  }
  const ssize_t first = guarded_write(descriptor, parts[0].iov_base, parts[0].iov_len);
  if (first != static_cast<ssize_t>(parts[0].iov_len)) return first;
  const ssize_t second = guarded_write(descriptor, parts[1].iov_base, parts[1].iov_len);
  return second < 0 && first == 0 ? second : first + std::max<ssize_t>(second, 0);
}

/// For a library that makes its own system calls. False if `path` cannot be written.
REPLACES(bool, memgauge_guard_path_to_replace, const char* path, char* real, std::size_t size) {
  return Target(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC).run([=](int, const char* found) {
    return std::snprintf(real, size, "%s", found);
  }) > 0;
}

}  // namespace memgauge::file_guard
