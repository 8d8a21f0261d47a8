#include "cpython/code_flow.hpp"

#include <algorithm>
#include <array>
#include <iterator>

#include "cpython/frame_walker.hpp"

namespace memgauge::cpython {
namespace {

std::vector<std::string> strings_in(nb::handle sequence) {
  std::vector<std::string> strings;
  for (const nb::handle item : sequence) strings.push_back(to_utf8(item.ptr()));
  return strings;
}

bool has_name(const std::vector<std::string>& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

struct Opcode {
  std::string name;
  bool jumps_by = false;
  bool jumps_to = false;
  bool has_name = false;
  bool has_local = false;
};

const std::vector<Opcode>& opcodes() {
  static const auto* const table = [] {
    const nb::module_ module = nb::module_::import_("opcode");
    auto* const all = new std::vector<Opcode>;
    for (std::string& name : strings_in(module.attr("opname"))) all->push_back({std::move(name)});
    const auto mark = [&](const char* list, bool Opcode::* flag) {
      for (const nb::handle number : module.attr(list))
        all->at(nb::cast<std::size_t>(number)).*flag = true;
    };
    mark("hasjrel", &Opcode::jumps_by);
    mark("hasjabs", &Opcode::jumps_to);
    mark("hasname", &Opcode::has_name);
    mark("haslocal", &Opcode::has_local);
    return all;
  }();
  return *table;
}

/// The low bits of some arguments are flags.
std::size_t name_index(std::string_view opcode, std::size_t argument) {
  if (opcode == "LOAD_SUPER_ATTR") return argument >> 2U;
  const bool has_flag = (opcode == "LOAD_GLOBAL" && PY_MINOR_VERSION >= 11) ||
                        (opcode == "LOAD_ATTR" && PY_MINOR_VERSION >= 12);
  return has_flag ? argument >> 1U : argument;
}

bool is_terminal(std::string_view opcode) {
  constexpr std::array prefixes{"JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_ABSOLUTE", "RETURN_VALUE",
                                "RETURN_CONST", "RAISE_VARARGS", "RERAISE"};
  return std::ranges::any_of(prefixes,
                             [opcode](const char* each) { return opcode.starts_with(each); });
}

bool suggests_backward(std::string_view name) {
  return name == "grad" || name.find("backward") != std::string_view::npos;
}

}  // namespace

std::vector<CodeFlow::Instruction> CodeFlow::decode(nb::handle code) {
  const auto bytes = nb::borrow<nb::bytes>(nb::object(code.attr("co_code")));
  const std::vector<std::string> names = strings_in(code.attr("co_names"));
  const std::vector<std::string> locals = strings_in(code.attr("co_varnames"));
  // An instruction, and each of the caches that follow it, takes two bytes.
  const std::size_t count = bytes.size() / 2;
  const auto byte_at = [&bytes](std::size_t at) {
    return static_cast<std::uint8_t>(bytes.c_str()[at]);
  };
  std::vector<Instruction> decoded(count);
  std::size_t extended = 0;
  for (std::size_t i = 0; i < count; ++i) {
    Instruction& instruction = decoded[i];
    const Opcode& opcode = opcodes().at(byte_at(2 * i));
    const std::string_view name = opcode.name;
    const std::size_t argument = extended | byte_at((2 * i) + 1);
    extended = name == "EXTENDED_ARG" ? argument << 8U : 0;
    const auto use = [&](bool reads, const std::vector<std::string>& table, std::size_t index) {
      if (index < table.size())
        (reads ? instruction.reads : instruction.assigns).push_back(table[index]);
    };
    if (opcode.has_local && name.find("FAST") != name.rfind("FAST")) {
      use(name.starts_with("LOAD"), locals, argument >> 4U);
      use(name.find("_LOAD") != std::string_view::npos, locals, argument & 15U);
    } else if (opcode.has_local) {
      use(name.starts_with("LOAD"), locals, argument);
    } else if (opcode.has_name &&
               (name.ends_with("_NAME") || name.find("_GLOBAL") != std::string_view::npos) &&
               name != "IMPORT_NAME") {
      use(name.starts_with("LOAD"), names, name_index(name, argument));
    } else if (opcode.has_name && name_index(name, argument) < names.size()) {
      instruction.attribute = names[name_index(name, argument)];
    } else if (opcode.jumps_to) {
      instruction.target = argument;
    } else if (opcode.jumps_by) {
      std::size_t next = i + 1;
      while (next < count && opcodes().at(byte_at(2 * next)).name == "CACHE") ++next;
      instruction.target =
          name.find("BACKWARD") == std::string_view::npos ? next + argument : next - argument;
    }
    instruction.is_loop_head = name == "FOR_ITER";
    instruction.falls_through = !is_terminal(name);
    instruction.ends_statement =
        name.starts_with("STORE_") || name == "POP_TOP" || instruction.is_loop_head;
  }
  return decoded;
}

CodeFlow::CodeFlow(nb::handle code, int offset)
    : code_(nb::borrow(code)),
      instructions_(decode(code)),
      running_(
          std::min(static_cast<std::size_t>(std::max(offset, 0) / 2), instructions_.size() - 1)),
      shared_(strings_in(code.attr("co_cellvars"))) {
  std::ranges::move(strings_in(code.attr("co_freevars")), std::back_inserter(shared_));
  const std::vector<bool> is_normal_flow = reachable_from(0, {});
  for (std::size_t i = 0; i < instructions_.size(); ++i) {
    for (const std::string& name : instructions_[i].reads) {
      reads_by_name_ |= name == "locals" || name == "globals" || name == "eval" || name == "exec";
      if (!is_normal_flow[i]) shared_.push_back(name);
    }
  }
  if ((nb::cast<int>(code.attr("co_flags")) & CO_OPTIMIZED) == 0) note_globals_of_functions(code);
}

void CodeFlow::note_globals_of_functions(nb::handle code) {
  for (std::vector waiting{nb::borrow(code)}; !waiting.empty();) {
    const nb::object constants = waiting.back().attr("co_consts");
    waiting.pop_back();
    for (const nb::handle inner : constants) {
      if (!PyCode_Check(inner.ptr())) continue;
      waiting.push_back(nb::borrow(inner));
      const std::vector<std::string> locals = strings_in(inner.attr("co_varnames"));
      for (const Instruction& instruction : decode(inner)) {
        for (const std::string& name : instruction.reads) {
          reads_by_name_ |= name == "globals";
          if (!has_name(locals, name) && !has_name(shared_, name)) shared_.push_back(name);
        }
      }
    }
  }
}

std::vector<bool> CodeFlow::reachable_from(std::size_t start, std::string_view variable) const {
  std::vector<bool> is_reached(instructions_.size());
  for (std::vector waiting{start}; !waiting.empty();) {
    const std::size_t at = waiting.back();
    waiting.pop_back();
    if (at >= is_reached.size() || is_reached[at] || has_name(instructions_[at].assigns, variable))
      continue;
    is_reached[at] = true;
    if (instructions_[at].falls_through) waiting.push_back(at + 1);
    if (const auto target = instructions_[at].target) waiting.push_back(*target);
  }
  return is_reached;
}

std::size_t CodeFlow::start_of_statement(std::size_t at) const {
  while (at > 0 && !instructions_[at - 1].ends_statement) --at;
  return at;
}

bool CodeFlow::statement_reads(std::size_t end, std::string_view variable) const {
  // One instruction may both end a statement and begin the next.
  for (std::size_t at = std::max<std::size_t>(start_of_statement(end), 1) - 1; at <= end; ++at) {
    if (has_name(instructions_[at].reads, variable)) return true;
  }
  return false;
}

bool CodeFlow::is_being_read(std::string_view variable) const {
  return statement_reads(running_, variable);
}

/// An exception drops the loop's iterator, and nothing then shows that it needed the variable.
bool CodeFlow::is_being_iterated(std::string_view variable) const {
  for (std::size_t at = 0; at < running_; ++at) {
    const Instruction& each = instructions_[at];
    if (each.is_loop_head && each.target > running_ && statement_reads(at, variable)) return true;
  }
  return false;
}

bool CodeFlow::may_be_read(std::string_view variable) const {
  if (reads_by_name_ || has_name(shared_, variable) || is_being_read(variable) ||
      is_being_iterated(variable))
    return true;
  const std::vector<bool> is_reached = reachable_from(running_, variable);
  for (std::size_t at = 0; at < is_reached.size(); ++at) {
    if (is_reached[at] && has_name(instructions_[at].reads, variable)) return true;
  }
  return false;
}

/// Before the running instruction, or failing that, in the loop's last round.
std::uint32_t CodeFlow::last_line(std::vector<std::string> Instruction::* names,
                                  std::string_view variable) const {
  for (std::size_t back = 1; back <= instructions_.size(); ++back) {
    const std::size_t at = (running_ + instructions_.size() - back) % instructions_.size();
    if (!has_name(instructions_[at].*names, variable)) continue;
    const int line =
        PyCode_Addr2Line(reinterpret_cast<PyCodeObject*>(code_.ptr()), static_cast<int>(2 * at));
    return static_cast<std::uint32_t>(std::max(line, 0));
  }
  return 0;
}

std::uint32_t CodeFlow::last_assignment(std::string_view variable) const {
  return last_line(&Instruction::assigns, variable);
}

std::uint32_t CodeFlow::last_read(std::string_view variable) const {
  return last_line(&Instruction::reads, variable);
}

std::optional<bool> CodeFlow::leads_to_backward() const {
  // A `continue` jumps back too, so the loop ends at the last jump to its head.
  std::optional<std::size_t> head;
  std::size_t end = instructions_.size();
  const std::vector<bool> is_normal_flow = reachable_from(0, {});
  for (std::size_t at = running_; at < instructions_.size(); ++at) {
    const auto target = instructions_[at].target;
    if (!is_normal_flow[at] || !target || *target > running_ || target < head) continue;
    head = target;
    end = at;
  }
  for (std::size_t at = start_of_statement(running_); at < end; ++at) {
    if (suggests_backward(instructions_[at].attribute) ||
        std::ranges::any_of(instructions_[at].reads, suggests_backward))
      return true;
  }
  return head ? std::optional(false) : std::nullopt;
}

}  // namespace memgauge::cpython
