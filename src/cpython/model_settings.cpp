#include "cpython/model_settings.hpp"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "cpython/frame_walker.hpp"
#include "cpython/object_walk.hpp"

namespace memgauge::cpython {
namespace {

constexpr std::array checkpointing_flags{"gradient_checkpointing", "grad_checkpointing",
                                         "use_checkpoint", "with_cp"};
constexpr std::array hook_dictionaries{"_forward_hooks", "_forward_pre_hooks", "_backward_hooks",
                                       "_backward_pre_hooks"};
constexpr std::size_t fewest_repeats = 4;

/// The code that a function, a method or a `functools.partial` of one runs. Otherwise its type.
PyObject* identify_hook(nb::handle hook) {
  nb::object function = nb::borrow(hook);
  if (has_base_named(hook, "functools.partial")) function = attribute_of(hook, "func");
  if (function.is_valid() && PyMethod_Check(function.ptr()))
    function = nb::borrow(PyMethod_GET_FUNCTION(function.ptr()));
  return function.is_valid() && PyFunction_Check(function.ptr())
             ? PyFunction_GetCode(function.ptr())
             : hook.type().ptr();
}

std::optional<monitor::HolderSeen> find_repeats_in(nb::handle hooks, const std::string& name) {
  if (!hooks.is_valid() || !PyDict_Check(hooks.ptr()) || length_of(hooks) < fewest_repeats)
    return std::nullopt;
  std::unordered_map<PyObject*, std::size_t> counts;
  for (const auto [key, hook] : nb::borrow<nb::dict>(hooks)) ++counts[identify_hook(hook)];
  const auto [code, count] =
      *std::ranges::max_element(counts, {}, [](const auto& each) { return each.second; });
  if (count < fewest_repeats) return std::nullopt;
  monitor::HolderSeen holder;
  holder.name = name;
  holder.how = event::Hold::hooks;
  holder.items = count;
  holder.variable = "hook";
  if (PyCode_Check(code)) holder.near.push_back(line_in(code, 0));
  return holder;
}

}  // namespace

bool asks_for_checkpointing(nb::handle module) {
  const auto has_flag = [](nb::handle owner) {
    return owner.is_valid() && std::ranges::any_of(checkpointing_flags, [owner](const char* flag) {
             return own_attribute(owner, flag).ptr() == Py_True;
           });
  };
  return has_flag(module) || has_flag(own_attribute(module, "config"));
}

std::optional<monitor::HolderSeen> find_repeated_hook(const TorchObjects& torch, nb::handle module,
                                                      const std::string& name) {
  for (const char* dictionary : hook_dictionaries) {
    if (auto found = find_repeats_in(own_attribute(module, dictionary), name)) return found;
  }
  for (const nb::handle parameter : dictionary_in(module, "_parameters").values()) {
    if (!torch.is_tensor(parameter)) continue;
    if (auto found = find_repeats_in(torch.hooks_of(parameter), name)) return found;
  }
  return std::nullopt;
}

std::optional<monitor::HolderSeen> describe_loader(nb::handle object) {
  if ((Py_TYPE(object.ptr())->tp_flags & Py_TPFLAGS_HEAPTYPE) == 0 ||
      !has_base_named(object, "DataLoader"))
    return std::nullopt;
  const auto number = [object](const char* name) {
    const nb::object value = own_attribute(object, name);
    std::uint64_t result = 0;
    return value.is_valid() && PyLong_CheckExact(value.ptr()) && nb::try_cast(value, result)
               ? result
               : 0;
  };
  monitor::HolderSeen holder;
  holder.how = event::Hold::loader;
  holder.items = number("num_workers");
  holder.most_items = holder.items * number("prefetch_factor");
  holder.variable = "DataLoader";
  return holder.most_items > 0U ? std::optional(holder) : std::nullopt;
}

}  // namespace memgauge::cpython
