// libc's ways to read an open file, which must show what the job has written since it was opened.
#include "preload/file_guard/readers.hpp"

#include <sys/mman.h>

#include "preload/file_guard/listing.hpp"

namespace memgauge::file_guard {
namespace {

/// How many originals the job has copied, in memory that all its processes share.
constinit std::atomic<std::uint32_t>* copies_made = nullptr;
constinit std::atomic<std::uint32_t> copies_seen{0};

[[gnu::constructor]] void map_copy_count() {
  if (guard_folder().empty()) return;
  const int file = kernel::open(Path(state_folder(), "/copies").c_str(), O_RDWR);
  if (file < 0) return;
  void* const count = ::mmap(nullptr, 4, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  ::close(file);
  if (count != MAP_FAILED) copies_made = static_cast<std::atomic<std::uint32_t>*>(count);
}

/// A hard link to the copy of an original, which holds even when the copy is renamed.
struct CopyOf : Path {
  explicit CopyOf(const struct stat& original)
      : Path(state_folder(), "/copy-", Digits(original.st_dev).view(), "-",
             Digits(original.st_ino).view()) {}
};

void switch_to_copy(int descriptor) {
  struct stat status{};
  const int flags = ::fcntl(descriptor, F_GETFL);
  if (flags < 0 || (flags & (O_ACCMODE | O_PATH)) != O_RDONLY ||
      kernel::call(SYS_fstat, descriptor, &status) != 0 || !S_ISREG(status.st_mode)) {
    return;
  }
  const int copy = kernel::open(CopyOf(status).c_str(), flags);
  if (copy < 0) return;
  const long position = kernel::enter(SYS_lseek, {descriptor, 0, SEEK_CUR});
  kernel::enter(SYS_lseek, {copy, position, SEEK_SET});
  ::dup3(copy, descriptor, (::fcntl(descriptor, F_GETFD) & FD_CLOEXEC) != 0 ? O_CLOEXEC : 0);
  ::close(copy);
}

[[gnu::noinline]] void switch_to_copies() {
  const int error_before = errno;
  const std::uint32_t made = *copies_made;
  for_each_real_name("/proc/self/fd", [](const dirent64& entry) {
    int descriptor = -1;
    std::from_chars(entry.d_name, entry.d_name + std::strlen(entry.d_name), descriptor);
    switch_to_copy(descriptor);
  });
  copies_seen = made;
  errno = error_before;
}

void catch_up() {
  if (copies_made != nullptr && *copies_made != copies_seen) switch_to_copies();
}

}  // namespace

void announce_copy(const char* original, const char* copy) {
  if (copies_made == nullptr) return;
  kernel::call(SYS_linkat, AT_FDCWD, copy, AT_FDCWD, CopyOf(kernel::status_of(original)).c_str(),
               0);
  ++*copies_made;
  catch_up();  // At once, because libc's streams read without calling the functions below.
}

/// A function of a descriptor and up to three more words, which are passed on as they are.
#define CATCHES_UP(name)                                                      \
  REPLACES(long, name, int descriptor, long first, long second, long third) { \
    catch_up();                                                               \
    return ORIGINAL(name)(descriptor, first, second, third);                  \
  }
#define CATCHES_UP_FOR_STATUS(name)                     \
  REPLACES(int, name, int descriptor, void* status) {   \
    catch_up();                                         \
    return kernel::call(SYS_fstat, descriptor, status); \
  }

// clang-format off
CATCHES_UP(read) CATCHES_UP(readv) CATCHES_UP(pread) CATCHES_UP(pread64)
CATCHES_UP(lseek) CATCHES_UP(lseek64)
CATCHES_UP_FOR_STATUS(fstat) CATCHES_UP_FOR_STATUS(fstat64)
// clang-format on

}  // namespace memgauge::file_guard
