#include "cpython/value_trace.hpp"

#include <algorithm>
#include <string_view>

#include "cpython/python_frames.h"
#include "system/warning.hpp"

namespace memgauge::cpython {
namespace {

using Kind = Instruction::Kind;
using monitor::Steered;

/// Instructions that are followed after a read. The first at a line gets about one training step,
/// in case its value is stored and used later.
constexpr std::int64_t followed_at_first = 1'000'000;
constexpr std::int64_t followed_later = 20'000;
constexpr std::int64_t checked_every = 64;

ValueTrace* only_trace = nullptr;

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

/// Empty for a Python function, which is followed inside.
std::string name_of_builtin(PyObject* callable) {
  const bool is_builtin = PyCFunction_Check(callable) ||
                          Py_IS_TYPE(callable, &PyMethodDescr_Type) ||
                          std::string_view(Py_TYPE(callable)->tp_name) == "numpy.ufunc";
  return is_builtin ? nb::str(nb::getattr(callable, "__name__")).c_str() : "";
}

/// Whether the answer of this function or attribute depends on the invented value.
bool depends_on_value(std::string_view name, const Source& source) {
  if (is_one_of(name, {"len", "shape", "size", "numel", "nbytes", "stride"})) {
    return source.mark.has_invented_length;
  }
  // Invented values are finite.
  return !name.starts_with("is_") &&
         !is_one_of(name, {"isinstance", "hasattr", "callable", "isnan", "isinf", "isfinite",
                           "ndim", "dim", "itemsize", "element_size", "requires_grad", "data_ptr",
                           "storage_offset", "get_device", "id"});
}

/// As in `experts[best]`.
bool is_choice(const Source& source, PyObject* result) {
  return !source.is_inside && !source.is_array && PyCallable_Check(result) != 0;
}

void trace_instructions_of(PyFrameObject* frame) {
  const nb::handle object(reinterpret_cast<PyObject*>(frame));
#if PY_VERSION_HEX >= 0x030D0000
  // Since 3.13, a frame that is already running gets these events only if it has a function.
  if (object.attr("f_trace").is_none())
    object.attr("f_trace") = nb::cpp_function([](const nb::args&) {});
#endif
  object.attr("f_trace_opcodes") = true;
}

PyFrameObject* caller_of(PyFrameObject* frame) {
  PyFrameObject* const caller = PyFrame_GetBack(frame);
  Py_XDECREF(caller);  // The running thread keeps it alive.
  return caller;
}

}  // namespace

ValueTrace::Thread& ValueTrace::this_thread() {
  // Never destroyed: a thread may read from the GPU while it ends.
  static thread_local auto* const thread = new Thread;
  return *thread;
}

ValueTrace::Pause::Pause() { ++this_thread().pauses; }
ValueTrace::Pause::~Pause() { --this_thread().pauses; }

void ValueTrace::follow(Source source, bool is_float) {
  PyFrameObject* const innermost = PyEval_GetFrame();
  const Py_tracefunc tracer = PyThreadState_Get()->c_tracefunc;
  if (innermost == nullptr || !source.mark.read) return;
  const Pause while_decoding;
  if (!is_float && source.mark.read->is_over_budget) steering_->note_over_budget();
  if (tracer != nullptr && tracer != on_event) {
    // A debugger or coverage tool has the only slot, so assume the worst.
    if (!is_float) steering_->note(source.mark.read, Steered::branch);
    return;
  }
  Thread& thread = this_thread();
  if (tracer == nullptr) thread.frames.clear();
  for (PyFrameObject* frame = innermost; frame != nullptr; frame = caller_of(frame)) {
    const auto [state, is_new] = thread.frames.try_emplace(frame);
    state->second.uses_gpu = true;
    if (is_new) trace_instructions_of(frame);
  }
  const bool is_first = !std::exchange(source.mark.read->was_followed, true);
  thread.remaining = std::max(thread.remaining, is_first ? followed_at_first : followed_later);
  Frame& state = thread.frames[innermost];
  watch(innermost, state);
  source.has_read_integer |= state.source && state.source->has_read_integer;
  state.source = std::move(source);
  only_trace = this;
  if (tracer == nullptr) PyEval_SetTrace(on_event, nullptr);
}

void ValueTrace::mark_array(nb::handle array, const Mark& mark) {
  if (mark.read) marks_.mark_if_array(array.ptr(), mark);
}

std::optional<Source> ValueTrace::operator_runs() {
  Thread& thread = this_thread();
  if (thread.remaining <= 0) return std::nullopt;
  for (auto& [frame, state] : thread.frames) {
    state.uses_gpu = true;
    if (const auto deferred = std::exchange(state.deferred, std::nullopt)) {
      steering_->note(deferred->first, deferred->second);
    }
  }
  const auto innermost = thread.frames.find(PyEval_GetFrame());
  return innermost == thread.frames.end() ? std::nullopt : innermost->second.source;
}

std::optional<bool> ValueTrace::pass_check(const Mark& mark) {
  PyFrameObject* const frame = PyEval_GetFrame();
  if (frame == nullptr || !mark.read) return std::nullopt;
  const Pause while_decoding;
  const Code& code = codes_.find(memgauge_frame_code(frame));
  const std::optional<bool> answer = code.at(memgauge_frame_offset(frame)).passes_with;
  if (answer && may_be_caught(frame)) steering_->note(mark.read, Steered::branch);
  return answer;
}

void ValueTrace::stop() {
  Thread& thread = this_thread();
  thread.remaining = 0;
  thread.frames.clear();
  PyEval_SetTrace(nullptr, nullptr);
}

int ValueTrace::on_event(PyObject* /*self*/, PyFrameObject* frame, int event, PyObject* argument) {
  Thread& thread = this_thread();
  if (thread.pauses > 0) return 0;
  try {
    if (event == PyTrace_CALL) only_trace->on_call(frame);
    if (event == PyTrace_RETURN) only_trace->on_return(frame, argument);
    if (event == PyTrace_EXCEPTION) only_trace->on_exception(frame, argument);
    if (event != PyTrace_OPCODE) return 0;
    only_trace->on_instruction(frame);
    --thread.remaining;
    if (thread.remaining <= 0 ||
        (thread.remaining % checked_every == 0 && !only_trace->has_anything_to_follow())) {
      stop();
    }
  } catch (nb::python_error& error) {
    stop();
    if (!error.matches(PyExc_Exception)) {  // Ctrl-C belongs to the program.
      error.restore();
      return -1;
    }
    system::warn_once("trace", "an invented value could not be followed; the program goes on");
  } catch (const std::exception& error) {
    stop();
    system::warn_once("trace", error.what());
  }
  return 0;
}

bool ValueTrace::has_anything_to_follow() {
  const Thread& thread = this_thread();
  return marks_.has_recent() || !thread.truths.empty() ||
         std::ranges::any_of(thread.frames, [](const auto& entry) {
           const Frame& state = entry.second;
           return state.source || state.truth || state.returned_truth || state.deferred;
         });
}

void ValueTrace::on_call(PyFrameObject* frame) {
  Thread& thread = this_thread();
  const auto caller = thread.frames.find(caller_of(frame));
  const bool may_get_marks = caller != thread.frames.end() && caller->second.source;
  thread.frames[frame] = {may_get_marks ? &codes_.find(memgauge_frame_code(frame)) : nullptr};
  trace_instructions_of(frame);
}

void ValueTrace::on_return(PyFrameObject* frame, PyObject* result) {
  Thread& thread = this_thread();
  const auto ended = thread.frames.extract(frame);
  const auto caller = thread.frames.find(caller_of(frame));
  if (ended.empty() || caller == thread.frames.end()) return;
  Frame& state = caller->second;
  state.returned = result;
  state.returned_truth.reset();
  if (result == nullptr) return;
  const Frame& callee = ended.mapped();
  std::optional<Source> given;
  if (!is_truth_value(result)) {
    marks_.search(result, false, given);
  } else if (state.source && state.source->is_truth) {
    state.returned_truth = Mark{.read = state.source->mark.read, .is_indirect = true};
  } else if (callee.truth) {
    state.returned_truth = callee.truth;
    state.returned_truth->is_indirect |= callee.code->has_branches;
    given = Source{.mark = *state.returned_truth, .is_truth = true};
  }
  if (!given || state.source) return;
  // The caller may be a built-in such as `any` or `sum`, which makes something else of it.
  watch(caller->first, state);
  state.source = std::move(given);
  state.source->is_inside = true;
}

void ValueTrace::watch(PyFrameObject* frame, Frame& state) {
  state.code = &codes_.find(memgauge_frame_code(frame));
  state.instruction = &state.code->at(memgauge_frame_offset(frame));
}

/// Whether the user's own code would catch an error that its running function raised.
bool ValueTrace::may_be_caught(PyFrameObject* innermost) {
  if (!codes_.find(memgauge_frame_code(innermost)).is_users) return false;
  for (PyFrameObject* frame = innermost; frame != nullptr; frame = caller_of(frame)) {
    const Code& code = codes_.find(memgauge_frame_code(frame));
    if (code.is_users && code.at(memgauge_frame_offset(frame)).is_in_try) return true;
  }
  return false;
}

void ValueTrace::on_exception(PyFrameObject* frame, PyObject* details) {
  const auto found = this_thread().frames.find(frame);
  if (found == this_thread().frames.end()) return;
  Frame& state = found->second;
  if (state.source) {
    steering_->note_exception(*state.source->mark.read,
                              nb::str(nb::handle(details)[0].attr("__name__")).c_str());
  }
  state = {.code = state.code, .uses_gpu = state.uses_gpu};
}

void ValueTrace::on_instruction(PyFrameObject* frame) {
  Frame& state = this_thread().frames[frame];
  if (state.code == nullptr) {
    // Decoding is slow, and most functions never see a marked object.
    bool is_near = state.returned_truth.has_value();
    for (int i = 0; !is_near && i < memgauge_frame_code(frame)->co_stacksize; ++i) {
      is_near = marks_.may_concern(memgauge_stack_address(frame, i));
    }
    if (!is_near) return;
    state.code = &codes_.find(memgauge_frame_code(frame));
  }
  const Instruction& next = state.code->at(memgauge_frame_offset(frame));
  if (next.follows_prefix && state.instruction != nullptr && state.instruction->is_prefix) return;
  const int depth = memgauge_stack_depth(frame, next.depth);
  finish(frame, state, depth);
  state.instruction = &next;
  begin(frame, state, depth);
}

/// Deals with the result of the instruction that has just run.
void ValueTrace::finish(PyFrameObject* frame, Frame& state, int depth) {
  const std::optional<Source> source = std::exchange(state.source, std::nullopt);
  const std::optional<Mark> returned_truth = std::exchange(state.returned_truth, std::nullopt);
  PyObject* const returned = std::exchange(state.returned, nullptr);
  PyObject* const top = depth > 0 ? memgauge_stack_item(frame, depth - 1) : nullptr;
  const Kind kind = state.instruction != nullptr ? state.instruction->kind : Kind::other;
  if (depth < state.truth_depth) state.truth.reset();
  if (source && kind == Kind::branch) {
    const Instruction& branch = *state.instruction;
    if (!branch.passes_with || may_be_caught(frame))
      steer(state, source->mark.read, Steered::branch);
    if (memgauge_frame_offset(frame) == branch.failure)
      steering_->note_failed_check(*source->mark.read);
    if (!branch.loop_exit || source->mark.is_indirect) return;
    monitor::Steering::note_loop(*source->mark.read,
                                 memgauge_frame_offset(frame) != branch.loop_exit);
  } else if (source && kind == Kind::operation && top != nullptr && is_choice(*source, top)) {
    steer(state, source->mark.read, Steered::branch);
  } else if (top != nullptr && top == returned) {
    if (!returned_truth) return;
    state.truth = returned_truth;
    state.truth_depth = depth;
  } else if (top != nullptr && source && kind != Kind::other && kind < Kind::store_item) {
    finish_result(frame, state, *source, depth);
  } else if (top != nullptr && (kind == Kind::load_name || kind == Kind::attribute)) {
    const auto named = this_thread().truths.find(state.instruction->name.ptr());
    if (named == this_thread().truths.end() || !is_truth_value(top)) return;
    state.truth = named->second;
    state.truth_depth = depth;
  }
}

void ValueTrace::finish_result(PyFrameObject* frame, Frame& state, const Source& source,
                               int depth) {
  PyObject* const result = memgauge_stack_item(frame, depth - 1);
  const Kind kind = state.instruction->kind;
  const bool is_length = !source.is_array && !source.is_inside &&
                         (source.has_read_integer || !source.integers.empty());
  if (is_length && (PyRange_Check(result) ||
                    (kind == Kind::operation && PyList_Check(result) && Py_REFCNT(result) == 1))) {
    // `range(n)`, `rows[:n]` and `[x] * n`.
    steer(state, source.mark.read, PyObject_Not(result) == 1 ? Steered::empty_size : Steered::size);
    return;
  }
  marks_.note_container(result);
  // What comes out of a container has its own mark, unless it is an array's element.
  const bool is_element = kind == Kind::next_item && source.is_array;
  if (source.is_inside && kind != Kind::call && !is_element) return;
  if (is_truth_value(result)) {
    state.truth = source.mark;
    state.truth_depth = depth;
    return;
  }
  Source effective = source;
  effective.is_inside &= kind != Kind::next_item;
  nb::object marked = marks_.derive(result, effective);
  if (!marked.is(result)) memgauge_replace_stack_item(frame, depth - 1, marked.release().ptr());
}

/// Finds the invented inputs of the instruction that is about to run.
void ValueTrace::begin(PyFrameObject* frame, Frame& state, int depth) {
  const Instruction& instruction = *state.instruction;
  const int first = depth - instruction.inputs;
  if (instruction.inputs == 0 || first < 0) return;
  const Kind kind = instruction.kind;
  if (state.truth && state.truth_depth > first) {
    state.source = Source{.mark = *state.truth, .is_truth = true};
    state.truth.reset();
  }
  if (kind == Kind::store_name) {
    auto& truths = this_thread().truths;
    truths.erase(instruction.name.ptr());
    if (state.source) truths[instruction.name.ptr()] = state.source->mark;
    state.source.reset();
    return;
  }
  const bool looks_inside = kind != Kind::branch && kind != Kind::attribute;
  for (int i = first; i < depth; ++i) {
    PyObject* const item = memgauge_stack_item(frame, i);
    if (instruction.spreads_arguments && item != nullptr && PyTuple_Check(item)) {
      for (const nb::handle each : nb::borrow<nb::tuple>(item)) {
        marks_.search(each.ptr(), true, state.source);
      }
    } else {
      marks_.search(item, looks_inside, state.source);
    }
  }
  if (!state.source) return;
  for (int i = first; i < depth; ++i) marks_.note_container(memgauge_stack_item(frame, i));
  std::string name;
  if (kind == Kind::attribute) name = nb::str(instruction.name).c_str();
  if (kind == Kind::call) {
    PyObject* const callable = memgauge_stack_item(frame, first);
    name = name_of_builtin(callable != nullptr ? callable : memgauge_stack_item(frame, first + 1));
  }
  if (kind == Kind::store_item)
    marks_.mark_if_array(memgauge_stack_item(frame, first + 1), state.source->mark);
  if (!depends_on_value(name, *state.source)) state.source.reset();
}

void ValueTrace::steer(Frame& state, const monitor::InventedReadPtr& read, Steered what) {
  if (state.code->is_users || state.uses_gpu) {
    steering_->note(read, what);
  } else {
    state.deferred.emplace(read, what);
  }
}

}  // namespace memgauge::cpython
