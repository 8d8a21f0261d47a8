#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "cpython/value_bytecode.hpp"
#include "cpython/value_marks.hpp"
#include "monitor/steering.hpp"

namespace memgauge::cpython {

/// Follows an invented value from the GPU through the Python that runs next, instruction by
/// instruction, to see whether it decides a branch or a size. There is one, used with the GIL.
class ValueTrace {
 public:
  ValueTrace(const TensorReader& tensors, nb::object decode, monitor::Steering& steering)
      : marks_(tensors), codes_(std::move(decode)), steering_(&steering) {}

  /// The instruction that is running reads a value, which is invented if it has a mark. `is_float`
  /// is false if it is an integer or a truth value.
  void follow(Source source, bool is_float);

  void mark_array(nb::handle array, const Mark& mark);

  /// Call for each operator on the GPU. Returns the invented inputs of the instruction behind it.
  std::optional<Source> operator_runs();

  /// If the running instruction is part of a check that raises an error: the answer that passes.
  std::optional<bool> pass_check(const Mark& mark);

  /// While one lives, the calling thread runs memgauge's own Python.
  class Pause {
   public:
    Pause();
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause();
  };

 private:
  struct Frame {
    /// Null until a marked object has been near.
    const Code* code = nullptr;
    /// The instruction that is running, and its invented inputs.
    const Instruction* instruction = nullptr;
    std::optional<Source> source{};
    /// What a Python function that it called has returned, which was followed in there.
    PyObject* returned = nullptr;
    /// An invented truth value on the stack, and the stack's depth with it on top.
    std::optional<Mark> truth{};
    int truth_depth = 0;
    std::optional<Mark> returned_truth{};
    /// A library's branch counts only in a function that also uses the GPU, before or after.
    bool uses_gpu = false;
    std::optional<std::pair<monitor::InventedReadPtr, monitor::Steered>> deferred{};
  };
  struct Thread {
    std::unordered_map<PyFrameObject*, Frame> frames;
    /// Variables and attributes that hold an invented truth value, by name.
    std::unordered_map<PyObject*, Mark> truths;
    /// Instructions that may still be followed. Zero while tracing is off.
    std::int64_t remaining = 0;
    int pauses = 0;
  };

  static Thread& this_thread();
  static int on_event(PyObject* self, PyFrameObject* frame, int event, PyObject* argument);
  static void stop();

  void on_call(PyFrameObject* frame);
  void on_return(PyFrameObject* frame, PyObject* result);
  void on_exception(PyFrameObject* frame, PyObject* details);
  void on_instruction(PyFrameObject* frame);
  void finish(PyFrameObject* frame, Frame& state, int depth);
  void finish_result(PyFrameObject* frame, Frame& state, const Source& source, int depth);
  void begin(PyFrameObject* frame, Frame& state, int depth);
  void steer(Frame& state, const monitor::InventedReadPtr& read, monitor::Steered what);
  void watch(PyFrameObject* frame, Frame& state);
  bool may_be_caught(PyFrameObject* innermost);
  bool has_anything_to_follow();

  Marks marks_;
  CodeTable codes_;
  monitor::Steering* steering_;
};

}  // namespace memgauge::cpython
