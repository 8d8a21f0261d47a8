#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "preload/virtual_gpu/listener.hpp"
#include "preload/virtual_gpu/machine.hpp"

// For libraries with hundreds of long signatures, of which a stand-in reads two or three arguments.
namespace memgauge::virtual_gpu {

/// A register or a stack slot.
using Word = std::uintptr_t;

/// A call's arguments by position, from zero. Floating-point ones have no position.
struct Arguments {
  std::array<Word, 20> words;

  /// The upper half of an `int`'s register holds anything.
  [[nodiscard]] std::uint64_t int32(std::size_t at) const {
    return static_cast<std::uint32_t>(words[at]);
  }
  [[nodiscard]] std::uint64_t int64(std::size_t at) const { return words[at]; }
  template <class Target = void>
  [[nodiscard]] Target* pointer(std::size_t at) const {
    return handle_from<Target*>(words[at]);
  }
  /// Stores a result through the pointer at this position.
  template <class Number>
  void answer(std::size_t at, std::uint64_t value) const {
    if (words[at] != 0) *pointer<Number>(at) = static_cast<Number>(value);
  }
};

/// By `cudaDataType_t`.
constexpr std::uint64_t size_of_type(std::uint64_t type) {
  constexpr std::array<std::uint64_t, 16> sizes{4, 8, 2, 1, 8, 16, 4, 2, 1, 2, 4, 8, 4, 8, 2, 4};
  return type < sizes.size() ? sizes[type] : 1;
}

}  // namespace memgauge::virtual_gpu

/// Defines a call that does `work` with its arguments, which are named `a`, and succeeds.
#define CALL(name, work)                                                                       \
  VIRTUAL_API int name(Word w0, Word w1, Word w2, Word w3, Word w4, Word w5, Word w6, Word w7, \
                       Word w8, Word w9, Word w10, Word w11, Word w12, Word w13, Word w14,     \
                       Word w15, Word w16, Word w17, Word w18, Word w19) {                     \
    const Arguments a{{w0,  w1,  w2,  w3,  w4,  w5,  w6,  w7,  w8,  w9,                        \
                       w10, w11, w12, w13, w14, w15, w16, w17, w18, w19}};                     \
    work;                                                                                      \
    return 0;                                                                                  \
  }

#define RETURNS(code, name) \
  VIRTUAL_API int name() { return code; }
#define SUCCEEDS(name) RETURNS(0, name)

/// Its first argument gets a handle that nothing looks into.
#define CREATES(name)                   \
  VIRTUAL_API int name(void** handle) { \
    *handle = handle_from<void*>(1);    \
    return 0;                           \
  }
