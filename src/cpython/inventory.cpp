#include "cpython/inventory.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_set>
#include <utility>

#include "cpython/code_flow.hpp"
#include "cpython/frame_walker.hpp"
#include "cpython/holder_search.hpp"
#include "cpython/inventory_walk.hpp"
#include "cpython/notebook.hpp"
#include "model/fraction.hpp"
#include "monitor/keeping_line.hpp"

namespace memgauge::cpython {
namespace {

using event::Retention;
using monitor::InventoryRequest;
using monitor::InventorySeen;

constexpr std::size_t most_operands = 48;
/// The innermost frames have the tensors that a failing operator was working on.
constexpr std::size_t frames_with_operands = 3;
/// Of all the blocks. Less is not worth a search of every object.
constexpr Fraction least_unreached_share{1, 10};
constexpr Fraction least_thorough_share{1, 100};

/// Never destroyed, and guarded by the GIL.
std::vector<monitor::OperandSeen>& failed_operators_inputs() {
  static auto* const inputs = new std::vector<monitor::OperandSeen>;
  return *inputs;
}

bool is_current(const Scopes::Frame& frame) { return frame.activity == Scopes::Activity::current; }

/// Other modules, and a notebook's later cells, may read any other code's globals.
bool is_script(const Scopes::Frame& frame) {
  const auto* const code = reinterpret_cast<PyCodeObject*>(frame.code.ptr());
  const auto is = [&frame](const char* key, const std::string& text) {
    PyObject* const value = PyDict_GetItemString(frame.globals.ptr(), key);
    return value != nullptr && PyUnicode_Check(value) && to_utf8(value) == text;
  };
  return to_utf8(code->co_name) == "<module>" && is("__name__", "__main__") &&
         is("__file__", to_utf8(code->co_filename));
}

Scopes::Variables own_variables(const Scopes& scopes, const Scopes::Frame& frame) {
  const auto locals = scopes.variables_of(frame);
  Scopes::Variables variables(locals.begin(), locals.end());
  if (!frame.is_users || !is_script(frame)) return variables;
  for (const auto [name, value] : nb::borrow<nb::dict>(frame.globals)) {
    if (PyUnicode_Check(name.ptr())) variables.emplace_back(to_utf8(name.ptr()), nb::borrow(value));
  }
  return variables;
}

struct UnusedVariable {
  std::string name;
  nb::handle value;
  InventoryWalk::Keeper keeper;
};

/// Of the user's own, innermost first.
std::vector<UnusedVariable> find_unused_variables(const Scopes& scopes) {
  constexpr std::size_t most_frames = 32;
  std::vector<UnusedVariable> unused;
  std::size_t frames = 0;
  for (const Scopes::Frame& frame : scopes.frames) {
    if (!frame.is_users || !is_current(frame) || ++frames > most_frames) continue;
    const CodeFlow flow(frame.code, frame.offset);
    for (const auto& [name, value] : own_variables(scopes, frame)) {
      if (PyObject_IS_GC(value.ptr()) == 0 || ObjectWalk::leads_everywhere(value)) continue;
      SourceLine line = line_in(frame.code, frame.offset);
      // An argument is its caller's to let go of.
      line.line = flow.last_assignment(name);
      if (line.line == 0 || flow.may_be_read(name)) continue;
      unused.push_back(
          {name, value, {Retention::unused_variable, std::move(line), flow.last_read(name)}});
    }
  }
  return unused;
}

void walk_outputs_and_exceptions(const Scopes& scopes, InventoryWalk& walk) {
  for (const auto& [name, value] : scopes.outputs) walk.add(value, name, {Retention::cell_output});
  walk.run();
  walk.run_from_exceptions();
}

void walk_variables(const Scopes& scopes, InventoryWalk& walk, bool at_failure) {
  const std::set<std::string> of_other_cells =
      at_failure ? variables_of_other_cells(scopes) : std::set<std::string>{};
  Scopes::Variables idle;
  std::size_t locals = 0;
  for (const Scopes::Frame& frame : scopes.frames) locals += frame.is_users ? frame.count : 0;
  const std::vector<UnusedVariable> unused = find_unused_variables(scopes);
  std::unordered_set<const void*> abandoned;
  for (const Scopes::Frame& frame : scopes.frames) {
    if (frame.activity != Scopes::Activity::abandoned) continue;
    for (const auto& variable : scopes.variables_of(frame)) abandoned.insert(&variable);
  }
  // The same name in two frames may be unused in one of them only.
  std::vector<UnusedVariable> unmet = unused;
  for (const Scopes::Variables* variables : {&scopes.users, &scopes.libraries}) {
    // The outermost name is the one that the program's author thinks of.
    for (std::size_t i = variables->size(); i-- > 0;) {
      const auto& variable = (*variables)[i];
      if (abandoned.contains(&variable)) continue;
      if (variables == &scopes.users && i >= locals && of_other_cells.contains(variable.first)) {
        idle.push_back(variable);
        continue;
      }
      const auto same = std::ranges::find_if(unmet, [&variable](const UnusedVariable& each) {
        return each.value.is(variable.second) && each.name == variable.first;
      });
      same == unmet.end() ? walk.add(variable.second, variable.first, {}) : void(unmet.erase(same));
    }
    walk.run();
  }
  for (const UnusedVariable& variable : unused)
    walk.add(variable.value, variable.name, variable.keeper);
  walk.run();
  for (const auto& [name, value] : idle) walk.add(value, name, {Retention::other_cells});
  walk.run();
  walk_outputs_and_exceptions(scopes, walk);
  if (at_failure && !scopes.last_errors.empty()) walk.run_from_old_tracebacks();
  walk.finish();
}

void list_operands(TorchObjects& torch, const Scopes& scopes, InventorySeen& seen) {
  std::unordered_set<PyObject*> listed;
  const bool is_exact = !failed_operators_inputs().empty();
  std::ranges::move(std::exchange(failed_operators_inputs(), {}),
                    std::back_inserter(seen.operands));
  std::size_t frames = 0;
  for (const Scopes::Frame& frame : scopes.frames) {
    if (!is_current(frame)) continue;
    const CodeFlow flow(frame.code, frame.offset);
    const auto add = [&](nb::handle value, const std::string& name, bool is_read) {
      if (!torch.is_tensor(value) || torch.storage_address(value) == 0 ||
          seen.operands.size() >= most_operands)
        return;
      if (!listed.insert(value.ptr()).second) return;
      seen.operands.push_back(
          {name, torch.type_before_expanding(value).text(), is_read && !is_exact && frames == 0});
    };
    for (const auto& [name, value] : own_variables(scopes, frame)) {
      add(value, name, flow.is_being_read(name));
      if (name != "self" || frames > 0 || !torch.is_module(value)) continue;
      for (const auto [key, parameter] : dictionary_in(value, "_parameters")) {
        if (PyUnicode_Check(key.ptr())) add(parameter, to_utf8(key.ptr()), true);
      }
    }
    if (frame.is_users || ++frames == frames_with_operands) break;
  }
}

/// Loops inside the model are its layers, so it looks from the model's call outwards.
bool backward_follows(const Scopes& scopes) {
  std::vector<const Scopes::Frame*> callers;
  for (const Scopes::Frame& frame : scopes.frames) {
    if (!is_current(frame)) continue;
    callers.push_back(&frame);
    if (to_utf8(reinterpret_cast<PyCodeObject*>(frame.code.ptr())->co_name) == "_wrapped_call_impl")
      callers.clear();
  }
  for (const Scopes::Frame* frame : callers) {
    if (const auto answer = CodeFlow(frame->code, frame->offset).leads_to_backward())
      return *answer;
  }
  return false;
}

/// A list of results may keep the models of earlier trials.
void find_lines_that_keep_weights(const Scopes& scopes, const InventoryRequest& request,
                                  InventorySeen& seen) {
  constexpr std::size_t most_variables = 8;
  std::map<std::string, std::optional<SourceLine>> lines;
  for (auto& [address, block] : seen.blocks) {
    if (block.retention != Retention::in_use || request.blocks.at(address).use != Use::parameter)
      continue;
    if (!lines.contains(block.holder)) {
      if (lines.size() == most_variables) continue;
      lines[block.holder] =
          monitor::find_keeping_line(scopes.running, block.holder, monitor::adds_to);
    }
    block.kept_at = lines[block.holder];
  }
}

/// What no variable leads to may be garbage. Only a search of every object can tell.
void search_for_unreached(TorchObjects& torch, const Scopes& scopes,
                          const InventoryRequest& request,
                          const monitor::InspectionResult& classified, InventorySeen& seen) {
  std::unordered_set<std::uint64_t> of_models;
  for (const monitor::TensorSeen& tensor : classified.tensors) of_models.insert(tensor.address);
  monitor::InspectionRequest search;
  search.wants_minor_holders = request.is_thorough;
  std::uint64_t bytes = 0;
  for (const auto& [address, block] : request.blocks) {
    const bool is_wanted = request.at_failure || request.is_thorough ? block.use != Use::workspace
                                                                     : of_models.contains(address);
    if (!is_wanted || !block.is_earlier || seen.blocks.contains(address)) continue;
    // The search answers by site, and blocks from before memgauge's start have only one.
    const SiteId site =
        request.is_thorough ? static_cast<SiteId>(search.growing_blocks.size() + 1) : block.site;
    search.growing_blocks[address] = {site, block.requested, block.requested};
    bytes += block.requested;
  }
  if (bytes == 0 ||
      bytes <
          (request.is_thorough ? least_thorough_share : least_unreached_share).of(request.bytes))
    return;
  monitor::InspectionResult found;
  find_holders(torch, scopes, search, found);
  for (const monitor::HolderSeen& holder : found.holders) {
    const bool is_garbage = holder.how == event::Hold::cycle;
    const auto line = monitor::find_keeping_line(holder.near, holder.link, monitor::makes_link);
    for (const auto& [address, block] : search.growing_blocks) {
      if (!holder.sites.contains(block.site)) continue;
      monitor::BlockSeen& described = seen.blocks[address];
      described.retention = is_garbage ? Retention::garbage : Retention::in_use;
      described.holder = holder.name;
      described.kept_at = line;
    }
  }
}

}  // namespace

void note_failed_operator(std::vector<monitor::OperandSeen> inputs) {
  failed_operators_inputs() = std::move(inputs);
}

InventorySeen take_inventory(TorchObjects& torch, const Scopes& scopes, InventoryRequest request,
                             const monitor::InspectionResult& classified) {
  InventorySeen seen;
  seen.at_failure = request.at_failure;
  seen.has_optimizer = classified.has_optimizer;
  seen.backward_follows = backward_follows(scopes);
  {
    // The search below counts references, so this walk must have let go of its own.
    InventoryWalk walk(torch, scopes, request, seen);
    walk_variables(scopes, walk, request.at_failure);
    const auto& [type, variable] = walk.optimizer_names();
    seen.optimizer_line = monitor::find_keeping_line(scopes.running, type, monitor::calls);
    if (!seen.optimizer_line)
      seen.optimizer_line =
          monitor::find_keeping_line(scopes.running, variable, monitor::assigns_to);
  }
  find_lines_that_keep_weights(scopes, request, seen);
  if (request.at_failure) list_operands(torch, scopes, seen);
  search_for_unreached(torch, scopes, request, classified, seen);
  for (const monitor::TensorSeen& tensor : classified.tensors) {
    if (tensor.is_untrained && request.blocks.contains(tensor.address))
      seen.blocks[tensor.address].is_untrained = true;
  }
  const auto skipping =
      std::ranges::find_if(classified.modules, [](const monitor::ModuleSeen& module) {
        return module.state.asks_for_checkpointing && module.state.in_eval_mode;
      });
  if (skipping != classified.modules.end()) {
    const std::string& path = skipping->name;
    for (const std::string& name : {last_name_in(path), path.substr(0, path.find('.'))}) {
      if (!seen.eval_line)
        seen.eval_line = monitor::find_keeping_line(scopes.running, name, monitor::calls_eval);
    }
  }
  return seen;
}

InventorySeen take_thorough_inventory(TorchObjects& torch, const Scopes& scopes,
                                      const Scopes::Variables& first, InventoryRequest& request) {
  InventorySeen seen;
  const auto has_unreached = [&] {
    return request.expects_unlisted ||
           std::ranges::any_of(request.blocks, [&seen](const auto& each) {
             return each.second.use != Use::workspace && !seen.blocks.contains(each.first);
           });
  };
  {
    InventoryWalk walk(torch, scopes, request, seen);
    for (const auto& [name, value] : first) {
      walk.add(value, name, {});
      walk.run();
    }
    for (const auto& [name, value] : scopes.users) walk.set_aside(value);
    // An optimizer or a graph is the shorter way to a weight, but its model is the better name.
    for (const bool only_models : {true, false}) {
      for (const auto& [name, value] : scopes.users | std::views::reverse) {
        if (!only_models || torch.is_module(value)) walk.add(value, name, {});
      }
      walk.run();
    }
    walk_outputs_and_exceptions(scopes, walk);
    if (has_unreached()) walk.run_from_old_tracebacks();
    if (has_unreached()) walk.run_from_modules();
    if (has_unreached()) {
      for (const auto& [name, value] : scopes.libraries) walk.add(value, name, {});
      walk.run();
    }
    walk.finish();
  }
  search_for_unreached(torch, scopes, request, {}, seen);
  const auto lacks_type = [](const auto& each) { return each.second.type.empty(); };
  if (has_unreached() || std::ranges::any_of(seen.blocks, lacks_type)) {
    InventoryWalk walk(torch, scopes, request, seen);
    for (const nb::handle object : nb::module_::import_("gc").attr("get_objects")()) {
      if (torch.is_tensor(object)) walk.describe_unreached(object);
    }
  }
  return seen;
}

}  // namespace memgauge::cpython
