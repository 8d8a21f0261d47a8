#include "cpython/frame_walker.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <string>
#include <vector>

#include "cpython/python_frames.h"

namespace memgauge::cpython {
namespace {

// A fingerprint is made of addresses inside code objects, and a dead object's address is reused.
// So deaths are counted by address, for the code that a known stack may contain. Zero is an address
// that no stack has had. Addresses that share a counter only cost each other a second description.
std::atomic<std::uint64_t> epoch{0};
std::array<std::atomic<std::uint32_t>, 1U << 16U> generations{};
destructor real_code_dealloc = nullptr;

std::atomic<std::uint32_t>& generation_of(const void* code) {
  return generations[mix(0, reinterpret_cast<std::uintptr_t>(code)) % generations.size()];
}

void hooked_code_dealloc(PyObject* code) {
  if (auto& generation = generation_of(code); generation.load(std::memory_order_relaxed) != 0) {
    ++generation;
    ++epoch;
  }
  real_code_dealloc(code);
}

std::uint64_t identify_code() noexcept {
  std::uint64_t hash = 0;
  memgauge_visit_code(
      [](PyCodeObject* code, void* context) {
        auto& generation = generation_of(code);
        std::uint32_t seen = generation.load();
        if (seen == 0 && generation.compare_exchange_strong(seen, 1)) seen = 1;
        auto& so_far = *static_cast<std::uint64_t*>(context);
        so_far = mix(mix(so_far, reinterpret_cast<std::uintptr_t>(code)), seen);
      },
      &hash);
  return hash;
}

}  // namespace

std::string to_utf8(PyObject* text) {
  std::string bytes;
  const auto put = [&bytes](unsigned value) { bytes += static_cast<char>(value); };
  for (Py_ssize_t i = 0; i < PyUnicode_GET_LENGTH(text); ++i) {
    const Py_UCS4 point = PyUnicode_READ_CHAR(text, i);
    if (point < 0x80) {
      put(point);
      continue;
    }
    const unsigned trailing = 1U + (point >= 0x800 ? 1U : 0U) + (point >= 0x10000 ? 1U : 0U);
    put((0xff80U >> trailing) | (point >> (6 * trailing)));
    for (unsigned left = trailing; left-- > 0;) put(0x80U | ((point >> (6 * left)) & 0x3fU));
  }
  return bytes;
}

namespace {

/// IPython's `%%time` compiles the rest of its cell under a name of its own. Such lines get back
/// their cell, which is the next top-level code further out.
void restore_timed_cell(std::vector<tracking::FrameText>& frames) {
  const auto is_top_level = [](const tracking::FrameText& frame) {
    return frame.function == "<module>";
  };
  const auto timed = std::ranges::find_if(frames, is_top_level);
  if (timed == frames.end() || !timed->file.starts_with("<timed e")) return;
  const auto cell = std::find_if(timed + 1, frames.end(), is_top_level);
  if (cell == frames.end() || (cell - 1)->function != "run_cell_magic") return;
  timed->file = cell->file;
  timed->line += cell->line;
}

std::vector<tracking::FrameText> describe() {
  std::vector<tracking::FrameText> frames;
  memgauge_visit_frames(
      [](PyCodeObject* code, int line, PyObject* module, void* context) {
        static_cast<std::vector<tracking::FrameText>*>(context)->push_back(
            {to_utf8(code->co_filename), to_utf8(code->co_name),
             static_cast<std::uint32_t>(std::max(line, 0)),
             reinterpret_cast<std::uintptr_t>(module),
             module == nullptr ? "" : Py_TYPE(module)->tp_name});
      },
      &frames);
  restore_timed_cell(frames);
  return frames;
}

}  // namespace

const tracking::StackWalker* create_frame_walker() {
  static constexpr tracking::StackWalker walker{
      []() noexcept { return memgauge_frames_fingerprint(); }, describe, &epoch,
      []() noexcept { return memgauge_call_argument(); }, identify_code};
  if (memgauge_frames_are_readable() == 0) return nullptr;
  if (real_code_dealloc == nullptr) {
    real_code_dealloc = PyCode_Type.tp_dealloc;
    PyCode_Type.tp_dealloc = hooked_code_dealloc;
  }
  return &walker;
}

}  // namespace memgauge::cpython
