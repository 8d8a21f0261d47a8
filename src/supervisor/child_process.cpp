#include "supervisor/child_process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "memgauge/error.hpp"
#include "model/text.hpp"

namespace memgauge::supervisor {
namespace {

std::vector<char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& string : strings) pointers.push_back(const_cast<char*>(string.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

ExitStatus status_from(int wait_status) {
  if (WIFSIGNALED(wait_status)) return {.code = std::nullopt, .signal = WTERMSIG(wait_status)};
  return {.code = WEXITSTATUS(wait_status), .signal = std::nullopt};
}

pid_t spawn(const std::vector<std::string>& arguments, const std::vector<std::string>& environment,
            const SpawnOptions& options) {
  // Python ignores these two for itself, and a child would inherit that.
  sigset_t restored;
  sigemptyset(&restored);
  sigaddset(&restored, SIGPIPE);
  sigaddset(&restored, SIGXFSZ);

  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setsigmask(&attributes, &options.blocked);
  ::posix_spawnattr_setsigdefault(&attributes, &restored);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  if (options.input) {
    ::posix_spawn_file_actions_adddup2(&actions, *options.input, STDIN_FILENO);
    ::posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    ::posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  }
  if (options.output) ::posix_spawn_file_actions_adddup2(&actions, *options.output, STDOUT_FILENO);
  if (options.errors) ::posix_spawn_file_actions_adddup2(&actions, *options.errors, STDERR_FILENO);

  pid_t pid = 0;
  const int error = ::posix_spawnp(&pid, arguments.at(0).c_str(), &actions, &attributes,
                                   c_strings(arguments).data(), c_strings(environment).data());
  ::posix_spawn_file_actions_destroy(&actions);
  ::posix_spawnattr_destroy(&attributes);
  if (error != 0)
    throw Error("cannot run " + in_quotes(arguments[0]) + ": " + describe_errno(error));
  return pid;
}

}  // namespace memgauge::supervisor
