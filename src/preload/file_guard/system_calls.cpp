// System calls that go past libc's named functions are sent to our replacements of those.
// They come through `syscall`, or straight from a program's own code, as in uv and other Rust
// tools.
#include <elf.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/xattr.h>
#include <ucontext.h>

#include <csignal>
#include <cstdio>
#include <span>

#include "preload/file_guard/filter.hpp"
#include "preload/file_guard/settings.hpp"

namespace memgauge::file_guard {
namespace {

using Words = std::array<long, 6>;

/// Each takes the words of its system call, and ignores those that it has no use for.
using Replacement = int (*)(long, long, long, long, long, long);

int fchmodat_without_flags(int folder, const char* path, mode_t mode) {
  return ::fchmodat(folder, path, mode, 0);
}

int faccessat_without_flags(int folder, const char* path, int mode) {
  return ::faccessat(folder, path, mode, 0);
}

int missing() { return kernel::fail(ENOSYS); }

/// Calls `visit(number, replacement)` for each system call that the guard must see.
template <class Visit>
void for_each_call(Visit visit) {
  const auto send = [&visit](long number, auto* function) {
    visit(number, reinterpret_cast<Replacement>(reinterpret_cast<void (*)()>(function)));
  };
#define SAME(name) send(SYS_##name, &::name);
  // clang-format off
  SAME(openat) SAME(mkdirat) SAME(unlinkat) SAME(renameat) SAME(renameat2) SAME(linkat)
  SAME(symlinkat) SAME(mknodat) SAME(truncate) SAME(fchmod) SAME(fchown) SAME(fchownat)
  SAME(utimensat) SAME(setxattr) SAME(lsetxattr) SAME(fsetxattr) SAME(removexattr)
  SAME(lremovexattr) SAME(fremovexattr) SAME(statx) SAME(readlinkat) SAME(chdir) SAME(execve)
  SAME(bind) SAME(connect)
#if defined(__x86_64__)
  SAME(open) SAME(creat) SAME(mkdir) SAME(rmdir) SAME(unlink) SAME(rename) SAME(link) SAME(symlink)
  SAME(mknod) SAME(chmod) SAME(chown) SAME(lchown) SAME(stat) SAME(lstat) SAME(access)
  SAME(readlink)
#endif
      // clang-format on
      send(SYS_newfstatat, &::fstatat);
  send(SYS_fchmodat, &fchmodat_without_flags);
  send(SYS_faccessat, &faccessat_without_flags);
  // Programs fall back on the calls above when these are missing.
  for (const long number :
       {io_uring_setup_call, openat2_call, faccessat2_call, fchmodat2_call, long{SYS_execveat}}) {
    send(number, &missing);
  }
}

long make_call(long number, const Words& words) {
  Replacement found = nullptr;
  if (!guard_folder().empty()) {
    for_each_call([&](long each, Replacement replacement) {
      if (each == number) found = replacement;
    });
  }
  if (found == nullptr) return kernel::enter(number, words);
  return found(words[0], words[1], words[2], words[3], words[4], words[5]);
}

void on_trapped_call(int /*signal*/, siginfo_t* info, void* context) {
  auto& machine = static_cast<ucontext_t*>(context)->uc_mcontext;
#if defined(__x86_64__)
  auto& r = machine.gregs;
  const Words words{r[REG_RDI], r[REG_RSI], r[REG_RDX], r[REG_R10], r[REG_R8], r[REG_R9]};
  auto& answer = r[REG_RAX];
#else
  Words words{};
  std::memcpy(words.data(), machine.regs, sizeof words);
  auto& answer = machine.regs[0];
#endif
  const int error_before = errno;
  const long result = make_call(info->si_syscall, words);
  answer = static_cast<std::remove_reference_t<decltype(answer)>>(result < 0 ? -errno : result);
  errno = error_before;
}

/// `first` and `last` have the same upper half, since a filter compares 32 bits at a time.
void trap_calls_from(std::uint64_t first, std::uint64_t last) {
  constexpr std::size_t caller = offsetof(seccomp_data, instruction_pointer);
  Filter filter(SECCOMP_RET_ALLOW);
  filter.load(caller + 4);
  filter.unless(BPF_JEQ, static_cast<long>(first >> 32U), SECCOMP_RET_ALLOW);
  filter.load(caller);
  filter.unless(BPF_JGE, static_cast<long>(first), SECCOMP_RET_ALLOW);
  filter.when(BPF_JGT, static_cast<long>(last), SECCOMP_RET_ALLOW);
  filter.load_call();
  for_each_call([&filter](long number, Replacement /*replacement*/) {
    filter.when(BPF_JEQ, number, SECCOMP_RET_TRAP);
  });
  filter.install();
}

/// Children inherit a filter, so it may name only addresses where no libc ever lies: those of a
/// relocated executable. Python makes no such calls, and would show the program our handler.
[[gnu::constructor]] void trap_the_executables_own_calls() {
  if (guard_folder().empty() || ::dlsym(RTLD_DEFAULT, "Py_Initialize") != nullptr) return;
  ::dlerror();
  const std::span segments(reinterpret_cast<const Elf64_Phdr*>(::getauxval(AT_PHDR)),
                           ::getauxval(AT_PHNUM));
  // Without a base, the loader itself was run, and has put the program among the libraries.
  if (::getauxval(AT_BASE) == 0 || segments.front().p_type != PT_PHDR) return;
  const std::uint64_t shift = ::getauxval(AT_PHDR) - segments.front().p_vaddr;
  if (shift == 0) return;

  struct sigaction action{};
  action.sa_sigaction = on_trapped_call;
  action.sa_flags = SA_SIGINFO | SA_NODEFER;
  ::sigaction(SIGSYS, &action, nullptr);
  ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
    const std::uint64_t end = shift + segment.p_vaddr + segment.p_memsz;
    for (std::uint64_t at = shift + segment.p_vaddr; at <= end; at = (at | UINT32_MAX) + 1) {
      trap_calls_from(at, std::min(end, at | UINT32_MAX));
    }
  }
}

}  // namespace

REPLACES(long, syscall, long number, long a, long b, long c, long d, long e, long f) {
  return make_call(number, {a, b, c, d, e, f});
}

}  // namespace memgauge::file_guard
