#include "probes/exit_probe.hpp"

#include "probes/elf_object.hpp"

namespace memgauge::probes {
namespace {

ExitHandlers exit_handlers{};
void (*real_exit)(int) = nullptr;
int (*real_execv)(const char*, char* const*) = nullptr;
int (*real_execve)(const char*, char* const*, char* const*) = nullptr;

void hooked_exit(int code) {
  exit_handlers.exiting(code);
  real_exit(code);
}

int hooked_execv(const char* path, char* const* arguments) {
  exit_handlers.replacing();
  return real_execv(path, arguments);
}

int hooked_execve(const char* path, char* const* arguments, char* const* environment) {
  exit_handlers.replacing();
  return real_execve(path, arguments, environment);
}

}  // namespace

void attach_exit_probe(const void* interpreter_symbol, ExitHandlers handlers) {
  const auto interpreter = ElfObject::containing(interpreter_symbol);
  if (!interpreter) return;
  exit_handlers = handlers;
  interpreter->redirect("_exit", hooked_exit, real_exit);
  interpreter->redirect("execv", hooked_execv, real_execv);
  interpreter->redirect("execve", hooked_execve, real_execve);
}

}  // namespace memgauge::probes
