// Programs, libraries and sockets that lie in the overlay, and keeping children guarded.
#include <alloca.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstdio>

#include "file_guard/kernel.hpp"
#include "file_guard/overlay.hpp"

namespace memgauge::file_guard {
namespace {

constexpr std::string_view preload_prefix = "LD_PRELOAD=";
constexpr std::string_view guard_prefix = "MEMGAUGE_GUARD=";

/// Calls `start` with `environment`, to which the guard is added if the program has left it out.
template <class Start>
int with_guard(char* const* environment, Start start) {
  std::size_t count = 0;
  std::string_view preload;
  bool has_folder = false;
  for (; environment != nullptr && environment[count] != nullptr; ++count) {
    const std::string_view entry = environment[count];
    if (entry.starts_with(preload_prefix)) preload = after(entry, preload_prefix.size());
    has_folder |= entry.starts_with(guard_prefix);
  }
  const bool is_loaded = preload.find("memgauge_file_guard") != std::string_view::npos;
  if (guard_folder().empty() || (has_folder && is_loaded)) return start(environment);

  // A link, because the library's own path may have a blank in it.
  Path new_preload(preload_prefix, guard_folder(), "/libmemgauge_file_guard.so:", preload);
  Path new_folder(guard_prefix, guard_folder());
  auto** const entries = static_cast<char**>(alloca((count + 3) * sizeof(char*)));
  char** end = std::copy_if(environment, environment + count, entries, [](std::string_view entry) {
    return !entry.starts_with(preload_prefix) && !entry.starts_with(guard_prefix);
  });
  for (char* const entry : {new_preload.data(), new_folder.data(), static_cast<char*>(nullptr)})
    *end++ = entry;
  return start(entries);
}

/// Whether the kernel, left to itself, would reach the same file as the view does.
bool is_unchanged(const char* path) {
  const Place place(AT_FDCWD, path, true);
  if (place.layer != Place::Layer::original) return false;
  struct stat direct{};
  const struct stat viewed = kernel::status_of(place.source.c_str());
  return kernel::call(SYS_newfstatat, AT_FDCWD, path, &direct, 0) == 0 &&
         direct.st_ino == viewed.st_ino && direct.st_dev == viewed.st_dev;
}

/// A name without a slash is for libc to find on PATH.
template <class Start>
int run_in_view(const char* program, bool searches, char* const* environment, Start start) {
  const auto run = [&](int /*folder*/, const char* real) {
    return with_guard(environment, [&](char* const* guarded) { return start(real, guarded); });
  };
  if (searches && std::strchr(program, '/') == nullptr) return run(AT_FDCWD, program);
  // A script is told the path by which it was started, which should keep its links.
  if (is_guarding() && is_unchanged(program)) return run(AT_FDCWD, program);
  return Target(AT_FDCWD, program, Target::Intent::read).run(run);
}

template <class Call>
int with_socket_path(const sockaddr* address, socklen_t size, Target::Intent intent, Call call) {
  sockaddr_un local{};
  if (address == nullptr || size <= sizeof local.sun_family || size > sizeof local)
    return call(address, size);
  std::memcpy(&local, address, size);
  if (local.sun_family != AF_UNIX || local.sun_path[0] == '\0') return call(address, size);
  const Path path(
      std::string_view(local.sun_path, ::strnlen(local.sun_path, sizeof local.sun_path)));
  return Target(AT_FDCWD, path.c_str(), intent).run([&](int /*folder*/, const char* real) {
    // The overlay's paths can be too long for an address, so go through the folder's descriptor.
    Path folder(real);
    const Path name(after(real, folder.view().rfind('/')));
    folder.drop_last_name();
    const int descriptor =
        std::strlen(real) < sizeof local.sun_path ? -1 : kernel::open(folder.c_str(), O_PATH);
    if (descriptor < 0) {
      std::snprintf(local.sun_path, sizeof local.sun_path, "%.107s", real);
    } else {
      std::snprintf(local.sun_path, sizeof local.sun_path, "/proc/self/fd/%d%.80s", descriptor,
                    name.c_str());
    }
    const int result = call(reinterpret_cast<const sockaddr*>(&local), sizeof local);
    const int error = errno;
    if (descriptor >= 0) ::close(descriptor);
    errno = error;
    return result;
  });
}

[[gnu::noinline]] const char* library_in_view(const char* path) {
  if (path == nullptr || std::strchr(path, '/') == nullptr || std::strchr(path, '$') != nullptr ||
      !is_guarding() || is_unchanged(path)) {
    return path;
  }
  // Never freed: nothing may follow the call of the real `dlopen`.
  const char* const real =
      Target(AT_FDCWD, path, Target::Intent::read).run([](int, const char* found) {
        return ::strdup(found);
      });
  return real == nullptr ? path : real;
}

}  // namespace

REPLACES(int, execve, const char* program, char* const* arguments, char* const* environment) {
  return run_in_view(program, false, environment, [=](const char* real, char* const* guarded) {
    return kernel::call(SYS_execve, real, arguments, guarded);
  });
}

REPLACES(int, execv, const char* program, char* const* arguments) {
  return guarded_execve(program, arguments, environ);
}

REPLACES(int, execvpe, const char* program, char* const* arguments, char* const* environment) {
  return run_in_view(program, true, environment, [=](const char* real, char* const* guarded) {
    return ORIGINAL(execvpe)(real, arguments, guarded);
  });
}

REPLACES(int, execvp, const char* program, char* const* arguments) {
  return guarded_execvpe(program, arguments, environ);
}

#define SPAWNS(name, searches)                                                                    \
  REPLACES(int, name, pid_t* pid, const char* program, const void* actions,                       \
           const void* attributes, char* const* arguments, char* const* environment) {            \
    const int result =                                                                            \
        run_in_view(program, searches, environment, [=](const char* real, char* const* guarded) { \
          return ORIGINAL(name)(pid, real, actions, attributes, arguments, guarded);              \
        });                                                                                       \
    return result < 0 ? errno : result;                                                           \
  }
SPAWNS(posix_spawn, false)
SPAWNS(posix_spawnp, true)

REPLACES(int, posix_spawn_file_actions_addopen, void* actions, int descriptor, const char* path,
         int flags, mode_t mode) {
  const int result = Target(AT_FDCWD, path, flags).run([=](int /*folder*/, const char* real) {
    return ORIGINAL(posix_spawn_file_actions_addopen)(actions, descriptor, real, flags, mode);
  });
  return result < 0 ? errno : result;
}

REPLACES(int, bind, int socket, const sockaddr* address, socklen_t size) {
  const int result = with_socket_path(address, size, Target::Intent::create,
                                      [=](const sockaddr* real, socklen_t length) {
                                        return kernel::call(SYS_bind, socket, real, length);
                                      });
  return result < 0 && errno == EEXIST ? kernel::fail(EADDRINUSE) : result;
}

REPLACES(int, connect, int socket, const sockaddr* address, socklen_t size) {
  return with_socket_path(address, size, Target::Intent::read,
                          [=](const sockaddr* real, socklen_t length) {
                            return ORIGINAL(connect)(socket, real, length);
                          });
}

/// A tail call, because the loader searches the RUNPATH of whoever it takes to be its caller.
REPLACES(void*, dlopen, const char* path, int flags) {
  return ORIGINAL(dlopen)(library_in_view(path), flags);
}

}  // namespace memgauge::file_guard
