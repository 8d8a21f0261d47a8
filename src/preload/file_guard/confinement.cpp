#include "preload/file_guard/confinement.hpp"

#include <elf.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "preload/file_guard/filter.hpp"
#include "preload/file_guard/settings.hpp"

namespace memgauge::file_guard {
namespace {

constexpr int most_interpreters = 5;

constexpr std::array<long, 19> changing_calls{
    SYS_renameat,  SYS_renameat2,   SYS_linkat,       SYS_symlinkat,   SYS_unlinkat,
    SYS_mkdirat,   SYS_mknodat,     SYS_truncate,     SYS_fchmod,      SYS_fchmodat,
    SYS_fchown,    SYS_fchownat,    SYS_utimensat,    SYS_setxattr,    SYS_lsetxattr,
    SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr};
#if defined(__x86_64__)
constexpr std::array<long, 14> older_changing_calls{
    SYS_creat, SYS_rename, SYS_link,  SYS_symlink, SYS_unlink, SYS_rmdir,  SYS_mkdir,
    SYS_mknod, SYS_chmod,  SYS_chown, SYS_lchown,  SYS_utime,  SYS_utimes, SYS_futimesat};
#endif

/// The loader ignores LD_PRELOAD in a program that gains privileges, as `sudo` does.
[[gnu::constructor]] void forgo_privileges() {
  if (!guard_folder().empty()) ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
}

template <class Value>
Value read_at(int file, std::uint64_t offset) {
  Value value{};
  kernel::call(SYS_pread64, file, &value, sizeof value, offset);
  return value;
}

using Text = std::array<char, 256>;
std::string_view up_to_zero(const Text& text) {
  return {text.data(), ::strnlen(text.data(), text.size())};
}

bool elf_bypasses_guard(int file) {
  const auto header = read_at<Elf64_Ehdr>(file, 0);
  if (header.e_ident[EI_CLASS] != ELFCLASS64) return true;
  bool uses_glibc = false;
  for (std::uint64_t i = 0; i < header.e_phnum; ++i) {
    const auto segment = read_at<Elf64_Phdr>(file, header.e_phoff + (i * header.e_phentsize));
    if (segment.p_type != PT_INTERP && segment.p_type != PT_NOTE) continue;
    const auto text = read_at<Text>(file, segment.p_offset);
    if (segment.p_type == PT_INTERP) {
      uses_glibc = last_name(up_to_zero(text)).starts_with("ld-linux");
      continue;
    }
    // Go's runtime makes its own system calls even when it is linked with libc.
    constexpr std::string_view go_build_note("\4\0\0\0Go\0\0", 8);
    const std::string_view notes = before({text.data(), text.size()}, segment.p_filesz);
    if (notes.find(go_build_note) != std::string_view::npos) return true;
  }
  return !uses_glibc;
}

bool bypasses_guard(const char* program, int interpreters) {
  struct stat status{};
  if (kernel::call(SYS_newfstatat, AT_FDCWD, program, &status, 0) != 0 ||
      !S_ISREG(status.st_mode) || kernel::call(SYS_faccessat, AT_FDCWD, program, X_OK) != 0) {
    return false;
  }
  if ((status.st_mode & (S_ISUID | S_ISGID)) != 0 ||
      kernel::call(SYS_getxattr, program, "security.capability", 0, 0) > 0) {
    return true;
  }
  const int file = kernel::open(program, O_RDONLY);
  if (file < 0) return true;
  const auto start = read_at<Text>(file, 0);
  std::string_view text = up_to_zero(start);
  const bool bypasses = text.starts_with(ELFMAG) && elf_bypasses_guard(file);
  ::close(file);
  if (!text.starts_with("#!") || interpreters == most_interpreters) return bypasses;
  text = after(text, text.find_first_not_of("#! \t"));
  return bypasses_guard(Path(before(text, text.find_first_of(" \t\n"))).c_str(), interpreters + 1);
}

}  // namespace

bool bypasses_guard(const char* program) { return bypasses_guard(program, 0); }

bool confine() {
  constexpr std::uint32_t read_only = SECCOMP_RET_ERRNO | EROFS;
  constexpr std::uint32_t missing = SECCOMP_RET_ERRNO | ENOSYS;
  constexpr long writing = O_WRONLY | O_RDWR | O_CREAT | O_TRUNC;
  Filter filter(missing);
  filter.load_call();
  // Their arguments lie in memory, where a filter cannot look, or they came after this list.
  for (const long call : {io_uring_setup_call, openat2_call}) filter.when(BPF_JEQ, call, missing);
  filter.when(BPF_JGE, fchmodat2_call, missing);
  for (const long call : changing_calls) filter.when(BPF_JEQ, call, read_only);
  filter.when(BPF_JEQ, SYS_connect, SECCOMP_RET_ERRNO | EACCES);
#if defined(__x86_64__)
  for (const long call : older_changing_calls) filter.when(BPF_JEQ, call, read_only);
  filter.when_call_has(SYS_open, 1, writing, read_only);
#endif
  filter.when_call_has(SYS_openat, 2, writing, read_only);
  filter.when_call_has(SYS_socket, 0, ~long{AF_UNIX}, SECCOMP_RET_ERRNO | EACCES);
  return filter.install();
}

/// For memgauge, which refuses such a program as the command itself.
REPLACES(bool, memgauge_guard_is_bypassed_by, const char* program) {
  return bypasses_guard(program);
}

}  // namespace memgauge::file_guard
