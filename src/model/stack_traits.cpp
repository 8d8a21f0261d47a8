#include "model/stack_traits.hpp"

namespace memgauge {

StackTraits traits_of(const CodeMap& code, std::span<const FrameName> frames) {
  StackTraits traits;
  if (!frames.empty() && !frames.front().file.empty()) {
    const SourceFile innermost = code.find(frames.front().file);
    // Generated code counts: under `torch.compile` it stands for the script's own lines.
    traits.ends_in_script = !innermost.is_torch && innermost.author != Author::package &&
                            innermost.author != Author::memgauge;
  }
  for (const FrameName& frame : frames) {
    const auto runs = [&](std::string_view function, std::string_view path) {
      // The names rule out most frames, and cost less than the folders.
      return frame.function == function && frame.file.ends_with(path.substr(path.rfind('/') + 1)) &&
             code.find(frame.file).is_torchs(path);
    };
    if (runs("_call_impl", "torch/nn/modules/module.py")) traits.module_call = frame.id;
    if (runs("wrapper", "torch/optim/optimizer.py")) ++traits.optimizer_depth;
  }
  return traits;
}

}  // namespace memgauge
