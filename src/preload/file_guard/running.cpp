// libc's ways to start a program or load a library, which may lie in the overlay. Every program
// that is started is either guarded or confined.
#include <cstdarg>
#include <cstdio>
#include <cstdlib>

#include "preload/file_guard/confinement.hpp"
#include "preload/file_guard/environment.hpp"
#include "preload/file_guard/kernel.hpp"
#include "preload/file_guard/overlay.hpp"

namespace memgauge::file_guard {
namespace {

/// Whether the kernel, left to itself, would reach the same file as the view does.
bool is_unchanged(const char* path) {
  const Place place(AT_FDCWD, path, true);
  if (place.layer != Place::Layer::original) return false;
  struct stat direct{};
  const struct stat viewed = kernel::status_of(place.source.c_str());
  return kernel::call(SYS_newfstatat, AT_FDCWD, path, &direct, 0) == 0 &&
         direct.st_ino == viewed.st_ino && direct.st_dev == viewed.st_dev;
}

/// libc's own search would not see the overlay, nor tell us what it found.
bool find_on_path(const char* name, Path& found) {
  const char* const folders = std::getenv("PATH");
  return any_part(folders == nullptr ? "/bin:/usr/bin" : folders, ':',
                  [&](std::string_view folder) {
                    found.assign(Path(folder.empty() ? "." : folder, "/", name).view());
                    struct stat status{};
                    return ::stat(found.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
                           ::access(found.c_str(), X_OK) == 0;
                  });
}

/// Calls `start` with the program's real path and a guarded environment.
template <class Start>
int run_in_view(const char* program, bool searches, char* const* environment, Start start) {
  if (guard_folder().empty()) return start(program, environment);
  Path found;
  if (searches && std::strchr(program, '/') == nullptr) {
    if (!find_on_path(program, found)) return kernel::fail(ENOENT);
    program = found.c_str();
  }
  const auto run = [&](int /*folder*/, const char* real) {
    return with_guard(environment, [&](char* const* guarded) { return start(real, guarded); });
  };
  // A script is told the path by which it was started, which should keep its links.
  if (is_unchanged(program)) return run(AT_FDCWD, program);
  return Target(AT_FDCWD, program, Target::Intent::read).run(run);
}

bool needs_confining(const char* real) { return !guard_folder().empty() && bypasses_guard(real); }

/// False if this process must not become that program.
bool prepare_to_become(const char* real) {
  if (!needs_confining(real)) return true;
  // ctypes and Triton run it to list libraries, which is not worth telling the user.
  if (!last_name(real).starts_with("ldconfig")) note_withheld("program", last_name(real));
  return confine();
}

/// Calls `start` with the arguments of `execl` and its kin, and what follows their null pointer.
template <class Start>
int with_listed(const char* first, va_list rest, Start start) {
  va_list counted;
  va_copy(counted, rest);
  std::size_t count = 0;
  for (const char* word = first; word != nullptr; word = va_arg(counted, char*)) ++count;
  va_end(counted);
  auto** const arguments = static_cast<char**>(alloca((count + 1) * sizeof(char*)));
  arguments[0] = const_cast<char*>(first);
  for (std::size_t i = 1; i <= count; ++i) arguments[i] = va_arg(rest, char*);
  return start(arguments, rest);
}

/// No code of ours runs between `posix_spawn`'s fork and its exec, so a guarded shell does the
/// exec.
template <class Spawn>
int spawn_through_shell(const char* real, char* const* arguments, Spawn spawn) {
  std::size_t count = 0;
  while (arguments[count] != nullptr) ++count;
  const std::array shell{"sh", "-c", R"(exec "$0" "$@")", real};
  auto** const words =
      static_cast<const char**>(alloca((count + shell.size() + 1) * sizeof(char*)));
  std::copy(arguments + std::min<std::size_t>(count, 1), arguments + count + 1,
            std::ranges::copy(shell, words).out);
  return spawn("/bin/sh", const_cast<char* const*>(words));
}

/// `system` and its kin start a shell with `environ`, by a way inside libc that cannot be replaced.
void guard_own_environment() {
  with_guard(environ, [](char* const* guarded) {
    for (; !guard_folder().empty() && *guarded != nullptr; ++guarded) {
      const char* const now = std::getenv(Path(name_in(*guarded)).c_str());
      if (now == nullptr || now != value_in(*guarded)) ::putenv(::strdup(*guarded));
    }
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
    if (!prepare_to_become(real)) return kernel::fail(EACCES);
    return kernel::call(SYS_execve, real, arguments, guarded);
  });
}

REPLACES(int, execvpe, const char* program, char* const* arguments, char* const* environment) {
  return run_in_view(program, true, environment, [=](const char* real, char* const* guarded) {
    if (!prepare_to_become(real)) return kernel::fail(EACCES);
    return ORIGINAL(execvpe)(real, arguments, guarded);
  });
}

REPLACES(int, execveat, int folder, const char* program, char* const* arguments,
         char* const* environment, int /*flags*/) {
  if (folder == AT_FDCWD || *program == '/') return guarded_execve(program, arguments, environment);
  Path path("/proc/self/fd/", Digits(static_cast<unsigned>(folder)).view());
  if (*program != '\0') {
    name_of_descriptor(folder, path);
    path.append(Path("/", program).view());
  }
  return guarded_execve(path.c_str(), arguments, environment);
}

REPLACES(int, fexecve, int descriptor, char* const* arguments, char* const* environment) {
  return guarded_execveat(descriptor, "", arguments, environment, AT_EMPTY_PATH);
}

REPLACES(int, execv, const char* program, char* const* arguments) {
  return guarded_execve(program, arguments, environ);
}

REPLACES(int, execvp, const char* program, char* const* arguments) {
  return guarded_execvpe(program, arguments, environ);
}

#define EXECUTES_LIST(name, execute, environment)                                       \
  REPLACES(int, name, const char* program, const char* first, ...) {                    \
    va_list list;                                                                       \
    va_start(list, first);                                                              \
    const int result =                                                                  \
        with_listed(first, list, [=](char** arguments, [[maybe_unused]] va_list rest) { \
          return execute(program, arguments, environment);                              \
        });                                                                             \
    va_end(list);                                                                       \
    return result;                                                                      \
  }
EXECUTES_LIST(execl, guarded_execve, environ)
EXECUTES_LIST(execlp, guarded_execvpe, environ)
EXECUTES_LIST(execle, guarded_execve, va_arg(rest, char* const*))

#define SPAWNS(name, searches)                                                                    \
  REPLACES(int, name, pid_t* pid, const char* program, const void* actions,                       \
           const void* attributes, char* const* arguments, char* const* environment) {            \
    const int result =                                                                            \
        run_in_view(program, searches, environment, [=](const char* real, char* const* guarded) { \
          const auto spawn = [=](const char* path, char* const* words) {                          \
            return ORIGINAL(name)(pid, path, actions, attributes, words, guarded);                \
          };                                                                                      \
          return needs_confining(real) ? spawn_through_shell(real, arguments, spawn)              \
                                       : spawn(real, arguments);                                  \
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

REPLACES(int, posix_spawn_file_actions_addchdir_np, void* actions, const char* path) {
  const int result = Target(AT_FDCWD, path, Target::Intent::read).run([=](int, const char* real) {
    const auto original = ORIGINAL(posix_spawn_file_actions_addchdir_np);  // Since glibc 2.29.
    return original == nullptr ? ENOSYS : original(actions, real);
  });
  return result < 0 ? errno : result;
}

REPLACES(int, system, const char* command) {
  guard_own_environment();
  return ORIGINAL(system)(command);
}

REPLACES(FILE*, popen, const char* command, const char* mode) {
  guard_own_environment();
  return ORIGINAL(popen)(command, mode);
}

REPLACES(int, wordexp, const char* words, void* result, int flags) {
  guard_own_environment();
  return ORIGINAL(wordexp)(words, result, flags);
}

/// A tail call, because the loader searches the RUNPATH of whoever it takes to be its caller.
REPLACES(void*, dlopen, const char* path, int flags) {
  return ORIGINAL(dlopen)(library_in_view(path), flags);
}

}  // namespace memgauge::file_guard
