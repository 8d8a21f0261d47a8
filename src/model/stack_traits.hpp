#pragma once

#include <cstdint>

#include <span>
#include <string_view>
#include "model/catalog.hpp"
#include "model/code_map.hpp"

namespace memgauge {

/// What PyTorch's frames in a stack say about it.
struct StackTraits {
  /// The `id` of the frame that calls the outermost module. Zero outside every module.
  std::uint64_t module_call = 0;
  /// How many `Optimizer.step` calls are under way.
  std::uint8_t optimizer_depth = 0;
  /// The innermost frame is in no installed package.
  bool ends_in_script = false;

  [[nodiscard]] bool in_module() const { return module_call != 0; }
};

struct FrameName {
  std::string_view file;
  std::string_view function;
  /// Any number but zero that is the same for the same frame with the same callers.
  std::uint64_t id = 0;
};

/// `frames` are innermost first.
StackTraits traits_of(const CodeMap& code, std::span<const FrameName> frames);

}  // namespace memgauge
