#pragma once

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>

#include <cstddef>
#include <cstdint>

#include "preload/file_guard/kernel.hpp"

namespace memgauge::file_guard {

// Newer than the oldest headers that we build with. They have one number on every processor.
constexpr long io_uring_setup_call = 425;
constexpr long openat2_call = 437;
constexpr long faccessat2_call = 439;
constexpr long fchmodat2_call = 452;

/// A seccomp program: rules that the kernel applies to each system call of this thread, and of all
/// that it goes on to start.
class Filter {
 public:
  /// `foreign` is the fate of calls that are made as another kind of processor would.
  explicit Filter(std::uint32_t foreign) {
#if defined(__x86_64__)
    constexpr std::uint32_t native = AUDIT_ARCH_X86_64;
#else
    constexpr std::uint32_t native = AUDIT_ARCH_AARCH64;
#endif
    load(offsetof(seccomp_data, arch));
    unless(BPF_JEQ, native, foreign);
  }

  void load(std::size_t offset) {
    add(BPF_LD | BPF_W | BPF_ABS, static_cast<std::uint32_t>(offset));
  }
  void load_call() { load(offsetof(seccomp_data, nr)); }
  void load_argument(std::size_t index) { load(offsetof(seccomp_data, args) + (8 * index)); }

  /// Ends with `action` if the loaded word passes `test`, such as BPF_JEQ, against `operand`.
  void when(unsigned test, long operand, std::uint32_t action) {
    jump(test, operand, 0, 1, action);
  }
  void unless(unsigned test, long operand, std::uint32_t action) {
    jump(test, operand, 1, 0, action);
  }

  /// Ends with `action` for this call, if an argument has any of `bits`.
  void when_call_has(long call, std::size_t argument, long bits, std::uint32_t action) {
    load_call();
    add(BPF_JMP | BPF_JEQ | BPF_K, static_cast<std::uint32_t>(call), 0, 3);
    load_argument(argument);
    when(BPF_JSET, bits, action);
  }

  /// Calls that no rule has ended are allowed. False if the kernel has no seccomp.
  bool install() {
    add(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    const sock_fprog program{size_, code_.data()};
    // Without the flag, kernels before 5.16 slow the process down against speculation attacks.
    return std::ranges::any_of(std::array{SECCOMP_FILTER_FLAG_SPEC_ALLOW, 0UL}, [&](auto flags) {
      return kernel::call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program) == 0;
    });
  }

 private:
  void jump(unsigned test, long operand, std::uint8_t if_true, std::uint8_t if_false,
            std::uint32_t action) {
    add(BPF_JMP | test | BPF_K, static_cast<std::uint32_t>(operand), if_true, if_false);
    add(BPF_RET | BPF_K, action);
  }

  void add(unsigned code, std::uint32_t operand, std::uint8_t if_true = 0,
           std::uint8_t if_false = 0) {
    code_[size_++] = {static_cast<std::uint16_t>(code), if_true, if_false, operand};
  }

  std::array<sock_filter, 256> code_{};
  unsigned short size_ = 0;
};

}  // namespace memgauge::file_guard
