#include "model/stack_traits.hpp"

#include <string_view>

namespace memgauge {

StackTraits traits_of(const Catalog& catalog, StackId stack) {
  StackTraits traits;
  const std::string_view innermost = catalog[catalog[stack].file];
  traits.ends_in_script = !innermost.empty() && innermost.find("-packages/") == std::string::npos &&
                          innermost.find("/torch/") == std::string::npos;
  for (; stack != StackId::none; stack = catalog[stack].caller) {
    const std::string_view file = catalog[catalog[stack].file];
    const std::string_view function = catalog[catalog[stack].function];
    if (function == "_call_impl" && file.ends_with("torch/nn/modules/module.py")) {
      traits.module_call = stack;
    }
    if (function == "wrapper" && file.ends_with("torch/optim/optimizer.py")) {
      ++traits.optimizer_depth;
    }
  }
  return traits;
}

}  // namespace memgauge
