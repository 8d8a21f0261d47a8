#pragma once

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <type_traits>

#include "preload/file_guard/path.hpp"

/// Defines libc's function `name`, under a C++ name that no header has declared.
#define REPLACES(Result, name, ...)                                                     \
  __attribute__((visibility("default"))) Result guarded_##name(__VA_ARGS__) asm(#name); \
  Result guarded_##name(__VA_ARGS__)

/// libc's own function `name`.
#define ORIGINAL(name)                                                \
  ([] {                                                               \
    static constinit std::atomic<void*> found{nullptr};               \
    if (found == nullptr) found = ::dlsym(RTLD_NEXT, #name);          \
    return reinterpret_cast<decltype(&guarded_##name)>(found.load()); \
  }())

// The real file system, past our own replacements.
namespace memgauge::file_guard::kernel {

inline int fail(int error) {
  errno = error;
  return -1;
}

/// As libc's `syscall`, which we replace. Finding that could allocate, and allocators call it.
inline long enter(long number, const std::array<long, 6>& words) {
#if defined(__x86_64__)
  long result = number;
  asm volatile("mov %4, %%r10; mov %5, %%r8; mov %6, %%r9; syscall"
               : "+a"(result)
               : "D"(words[0]), "S"(words[1]), "d"(words[2]), "g"(words[3]), "g"(words[4]),
                 "g"(words[5])
               : "r8", "r9", "r10", "rcx", "r11", "memory");
#else
  long result = 0;
  asm volatile(
      "mov x8, %1; ldp x0, x1, [%2]; ldp x2, x3, [%2, 16]; ldp x4, x5, [%2, 32]; svc 0; mov %0, x0"
      : "=r"(result)
      : "r"(number), "r"(words.data())
      : "x0", "x1", "x2", "x3", "x4", "x5", "x8", "memory");
#endif
  return result < 0 && result > -4096 ? fail(static_cast<int>(-result)) : result;
}

template <class Argument>
long as_word(Argument argument) {
  if constexpr (std::is_pointer_v<Argument>) {
    return reinterpret_cast<long>(argument);
  } else {
    return static_cast<long>(argument);
  }
}

template <class... Arguments>
int call(long number, Arguments... arguments) {
  return static_cast<int>(enter(number, {as_word(arguments)...}));
}

inline int open(const char* path, int flags, mode_t mode = 0) {
  return call(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, mode);
}

/// Of a link itself. The mode is zero if there is no such file.
inline struct stat status_of(const char* path) {
  struct stat status{};
  if (call(SYS_newfstatat, AT_FDCWD, path, &status, AT_SYMLINK_NOFOLLOW) != 0) status.st_mode = 0;
  return status;
}

inline bool read_link(const char* path, Path& target) {
  const int size = call(SYS_readlinkat, AT_FDCWD, path, target.data(), Path::capacity);
  target.resize(static_cast<std::size_t>(std::max(size, 0)));
  return size > 0;
}

inline int make_link(const char* target, const char* path) {
  return call(SYS_symlinkat, target, AT_FDCWD, path);
}

inline int make_folder(const char* path) { return call(SYS_mkdirat, AT_FDCWD, path, 0777); }
inline int unlink(const char* path, int flags = 0) {
  return call(SYS_unlinkat, AT_FDCWD, path, flags);
}

inline int rename(const char* from, const char* to, unsigned flags = 0) {
  return call(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, flags);
}

}  // namespace memgauge::file_guard::kernel
