#pragma once

#include <Python.h>
#include <stdint.h>  // NOLINT(modernize-deprecated-headers): shared with C.

// CPython's private frame structures, whose headers are valid only as C. A thread may read its own
// frames without the GIL: they cannot change while it is inside a hook.

#ifdef __cplusplus
extern "C" {
#endif

/// Whether the functions below know this interpreter. If not, they see no frames.
int memgauge_frames_are_readable(void);

/// A frame that runs `code` calls the module that is its first argument.
void memgauge_set_module_call(PyCodeObject* code);

/// A hash of the position in every frame of the calling thread and of its innermost module, or 0
/// if it has no frame.
uint64_t memgauge_frames_fingerprint(void);

/// The address of the first argument that the outermost module was called with, or 0.
uint64_t memgauge_call_argument(void);

/// Innermost first. `module` is null unless the frame calls one.
void memgauge_visit_frames(void (*visit)(PyCodeObject* code, int line, PyObject* module,
                                         void* context),
                           void* context);

/// The code of the same frames, at less cost.
void memgauge_visit_code(void (*visit)(PyCodeObject* code, void* context), void* context);

/// Reads variables where they lie. `frame.f_locals` would copy them into a dictionary, which before
/// Python 3.13 keeps them alive after they are deleted. Needs the GIL.
struct MemgaugeScopeVisitor {
  /// `offset` is that of the running instruction, in bytes.
  void (*enter)(PyCodeObject* code, int offset, PyObject* globals, void* context);
  void (*variable)(PyObject* name, PyObject* value, void* context);
  /// An address on a running frame's stack of operands. It may be stale, so never follow it.
  void (*operand)(uintptr_t address, void* context);
  void* context;
};

void memgauge_visit_running_scopes(PyThreadState* thread,
                                   const struct MemgaugeScopeVisitor* visitor);

/// Does nothing if the frame has not finished.
void memgauge_visit_finished_scope(PyFrameObject* frame,
                                   const struct MemgaugeScopeVisitor* visitor);

// For a trace function, about the frame whose instruction is about to run. They need the GIL.

/// Borrowed.
PyCodeObject* memgauge_frame_code(PyFrameObject* frame);
int memgauge_frame_offset(PyFrameObject* frame);

/// Items on its stack of operands. Python 3.12 and 3.13 do not store that, and get `computed`.
int memgauge_stack_depth(PyFrameObject* frame, int computed);

/// For any place below `co_stacksize`. It may be stale, so never follow it.
uintptr_t memgauge_stack_address(PyFrameObject* frame, int place);

/// For a place below the depth. Borrowed, and may be null.
PyObject* memgauge_stack_item(PyFrameObject* frame, int place);

/// Takes over the reference.
void memgauge_replace_stack_item(PyFrameObject* frame, int place, PyObject* item);

/// A new object for an `int` or a `float`, even for the small integers that CPython shares.
PyObject* memgauge_unshared_number(PyObject* number);

#ifdef __cplusplus
}
#endif
