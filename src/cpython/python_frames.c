#define Py_BUILD_CORE_MODULE
#include "cpython/python_frames.h"

#if PY_VERSION_HEX >= 0x030F0000 || defined(Py_GIL_DISABLED) || defined(PYPY_VERSION)

int memgauge_frames_are_readable(void) { return 0; }
uint64_t memgauge_frames_fingerprint(void) { return 0; }
uint64_t memgauge_call_argument(void) { return 0; }
void memgauge_set_module_call(PyCodeObject* code) { (void)code; }
void memgauge_visit_frames(void (*visit)(PyCodeObject*, int, PyObject*, void*), void* context) {
  (void)visit;
  (void)context;
}
void memgauge_visit_code(void (*visit)(PyCodeObject*, void*), void* context) {
  (void)visit;
  (void)context;
}
void memgauge_visit_running_scopes(PyThreadState* thread,
                                   const struct MemgaugeScopeVisitor* visitor) {
  (void)thread;
  (void)visitor;
}
void memgauge_visit_finished_scope(PyFrameObject* frame,
                                   const struct MemgaugeScopeVisitor* visitor) {
  (void)frame;
  (void)visitor;
}

// Without frames there is no stack at which a value is read, so nothing is traced.
#pragma GCC diagnostic ignored "-Wunused-parameter"
PyCodeObject* memgauge_frame_code(PyFrameObject* frame) { return NULL; }
int memgauge_frame_offset(PyFrameObject* frame) { return 0; }
int memgauge_stack_depth(PyFrameObject* frame, int computed) { return 0; }
uintptr_t memgauge_stack_address(PyFrameObject* frame, int place) { return 0; }
PyObject* memgauge_stack_item(PyFrameObject* frame, int place) { return NULL; }
void memgauge_replace_stack_item(PyFrameObject* frame, int place, PyObject* item) {}
PyObject* memgauge_unshared_number(PyObject* number) { return NULL; }

#else

#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_frame.h>
#include <internal/pycore_interpframe.h>
#elif PY_VERSION_HEX >= 0x030B0000
#include <internal/pycore_frame.h>
#else
#include <frameobject.h>
#endif

/// Bounds the cost of one allocation under runaway recursion.
enum { max_depth = 1024 };

#if PY_VERSION_HEX >= 0x030B0000

typedef _PyInterpreterFrame Frame;

static Frame* frame_in(PyFrameObject* object) { return object->f_frame; }
static Frame* caller_of(Frame* frame) { return frame->previous; }

#if PY_VERSION_HEX >= 0x030D0000
static Frame* top_frame(PyThreadState* thread) { return thread->current_frame; }
static uint64_t position_of(Frame* frame) { return (uintptr_t)frame->instr_ptr; }
static PyCodeObject* any_code_of(Frame* frame) { return _PyFrame_GetCode(frame); }
#else
static Frame* top_frame(PyThreadState* thread) { return thread->cframe->current_frame; }
static uint64_t position_of(Frame* frame) { return (uintptr_t)frame->prev_instr; }
static PyCodeObject* any_code_of(Frame* frame) { return frame->f_code; }
#endif

static PyCodeObject* code_of(Frame* frame) {
#if PY_VERSION_HEX >= 0x030E0000
  if (frame->owner >= FRAME_OWNED_BY_INTERPRETER) return NULL;
#elif PY_VERSION_HEX >= 0x030C0000
  if (frame->owner == FRAME_OWNED_BY_CSTACK) return NULL;
#endif
  return any_code_of(frame);
}

static int is_running(Frame* frame) { return !_PyFrame_IsIncomplete(frame); }

static int offset_of(Frame* frame) {
  return _PyInterpreterFrame_LASTI(frame) * (int)sizeof(_Py_CODEUNIT);
}

static int variable_count(PyCodeObject* code) { return code->co_nlocalsplus; }

static PyObject* variable_name(PyCodeObject* code, int index) {
  return PyTuple_GET_ITEM(code->co_localsplusnames, index);
}

#if PY_VERSION_HEX >= 0x030E0000
static PyObject* variable_of(Frame* frame, int index) {
  const _PyStackRef value = frame->localsplus[index];
  return PyStackRef_IsNull(value) ? NULL : PyStackRef_AsPyObjectBorrow(value);
}
static uintptr_t address_in(Frame* frame, int index) {
  return frame->localsplus[index].bits & ~(uintptr_t)3;
}
static int kept_variables(Frame* frame) { return (int)(frame->stackpointer - frame->localsplus); }
#else
static PyObject* variable_of(Frame* frame, int index) { return frame->localsplus[index]; }
static int kept_variables(Frame* frame) { return frame->stacktop; }
#endif

static Frame* finished_frame(PyFrameObject* object) {
  return object->f_frame->owner == FRAME_OWNED_BY_FRAME_OBJECT ? object->f_frame : NULL;
}

#else

typedef PyFrameObject Frame;

static Frame* top_frame(PyThreadState* thread) { return thread->frame; }
static Frame* frame_in(PyFrameObject* object) { return object; }
static Frame* caller_of(Frame* frame) { return frame->f_back; }
static PyCodeObject* code_of(Frame* frame) { return frame->f_code; }
static int is_running(Frame* frame) { return frame->f_lasti >= 0; }
static int offset_of(Frame* frame) { return frame->f_lasti * (int)sizeof(_Py_CODEUNIT); }

static uint64_t position_of(Frame* frame) {
  return (uintptr_t)frame->f_code ^ ((uint64_t)frame->f_lasti << 44U);
}

static int variable_count(PyCodeObject* code) {
  return code->co_nlocals + (int)PyTuple_GET_SIZE(code->co_cellvars) +
         (int)PyTuple_GET_SIZE(code->co_freevars);
}

static PyObject* variable_name(PyCodeObject* code, int index) {
  const int cells = (int)PyTuple_GET_SIZE(code->co_cellvars);
  if (index < code->co_nlocals) return PyTuple_GET_ITEM(code->co_varnames, index);
  index -= code->co_nlocals;
  return index < cells ? PyTuple_GET_ITEM(code->co_cellvars, index)
                       : PyTuple_GET_ITEM(code->co_freevars, index - cells);
}

static PyObject* variable_of(Frame* frame, int index) { return frame->f_localsplus[index]; }
static int kept_variables(Frame* frame) { return variable_count(frame->f_code); }
static Frame* finished_frame(PyFrameObject* object) {
  return _PyFrameHasCompleted(object) ? object : NULL;
}

#endif

#if PY_VERSION_HEX < 0x030E0000
static uintptr_t address_in(Frame* frame, int index) {
  return (uintptr_t)variable_of(frame, index);
}
#endif

static PyCodeObject* module_call = NULL;

static PyObject* contents_of(PyObject* value) {
  return value != NULL && PyCell_Check(value) ? PyCell_GET(value) : value;
}

static PyObject* module_of(Frame* frame) {
  return module_call != NULL && code_of(frame) == module_call ? contents_of(variable_of(frame, 0))
                                                              : NULL;
}

static int line_of(Frame* frame) { return PyCode_Addr2Line(code_of(frame), offset_of(frame)); }

static Frame* current_frame(void) {
  PyThreadState* const thread = PyGILState_GetThisThreadState();
  return thread == NULL ? NULL : top_frame(thread);
}

int memgauge_frames_are_readable(void) { return 1; }

void memgauge_set_module_call(PyCodeObject* code) { module_call = code; }

uint64_t memgauge_frames_fingerprint(void) {
  uint64_t hash = 0;
  PyObject* module = NULL;
  int depth = 0;
  for (Frame* frame = current_frame(); frame != NULL && depth < max_depth;
       frame = caller_of(frame), ++depth) {
    hash = (((hash << 23U) | (hash >> 41U)) ^ position_of(frame)) * 0x9e3779b97f4a7c15ULL;
    if (module == NULL) module = module_of(frame);
  }
  return hash ^ (uintptr_t)module;
}

void memgauge_visit_frames(void (*visit)(PyCodeObject*, int, PyObject*, void*), void* context) {
  int depth = 0;
  for (Frame* frame = current_frame(); frame != NULL && depth < max_depth;
       frame = caller_of(frame), ++depth) {
    PyCodeObject* const code = code_of(frame);
    if (code != NULL && is_running(frame)) visit(code, line_of(frame), module_of(frame), context);
  }
}

void memgauge_visit_code(void (*visit)(PyCodeObject*, void*), void* context) {
  int depth = 0;
  for (Frame* frame = current_frame(); frame != NULL && depth < max_depth;
       frame = caller_of(frame), ++depth) {
    if (code_of(frame) != NULL) visit(code_of(frame), context);
  }
}

uint64_t memgauge_call_argument(void) {
  PyObject* arguments = NULL;
  for (Frame* frame = current_frame(); frame != NULL; frame = caller_of(frame)) {
    if (module_of(frame) != NULL) arguments = contents_of(variable_of(frame, 1));
  }
  if (arguments == NULL || !PyTuple_Check(arguments)) return 0;
  // With keywords alone, nothing tells calls apart, so each is taken to be new.
  static _Thread_local uint64_t calls = 0;
  return PyTuple_GET_SIZE(arguments) == 0 ? ++calls : (uintptr_t)PyTuple_GET_ITEM(arguments, 0);
}

static void visit_scope(Frame* frame, int count, const struct MemgaugeScopeVisitor* visitor) {
  PyCodeObject* const code = code_of(frame);
  visitor->enter(code, offset_of(frame), frame->f_globals, visitor->context);
  for (int index = 0; index < count && index < variable_count(code); ++index) {
    PyObject* const value = contents_of(variable_of(frame, index));
    if (value != NULL) visitor->variable(variable_name(code, index), value, visitor->context);
  }
}

void memgauge_visit_running_scopes(PyThreadState* thread,
                                   const struct MemgaugeScopeVisitor* visitor) {
  for (Frame* frame = top_frame(thread); frame != NULL; frame = caller_of(frame)) {
    PyCodeObject* const code = code_of(frame);
    if (code == NULL || !is_running(frame)) continue;
    visit_scope(frame, INT_MAX, visitor);
    for (int depth = 0; depth < code->co_stacksize; ++depth) {
      visitor->operand(address_in(frame, variable_count(code) + depth), visitor->context);
    }
  }
}

void memgauge_visit_finished_scope(PyFrameObject* object,
                                   const struct MemgaugeScopeVisitor* visitor) {
  Frame* const frame = finished_frame(object);
  if (frame != NULL) visit_scope(frame, kept_variables(frame), visitor);
}

PyCodeObject* memgauge_frame_code(PyFrameObject* frame) { return code_of(frame_in(frame)); }
int memgauge_frame_offset(PyFrameObject* frame) { return offset_of(frame_in(frame)); }

static int first_operand(PyFrameObject* frame) {
  return variable_count(memgauge_frame_code(frame));
}

int memgauge_stack_depth(PyFrameObject* frame, int computed) {
  (void)frame;
  (void)computed;
#if PY_VERSION_HEX < 0x030B0000
  return frame->f_stackdepth;
#elif PY_VERSION_HEX < 0x030C0000 || PY_VERSION_HEX >= 0x030E0000
  return kept_variables(frame_in(frame)) - first_operand(frame);
#else
  return computed;
#endif
}

uintptr_t memgauge_stack_address(PyFrameObject* frame, int place) {
  return address_in(frame_in(frame), first_operand(frame) + place);
}

PyObject* memgauge_stack_item(PyFrameObject* frame, int place) {
#if PY_VERSION_HEX >= 0x030E0000
  if (PyStackRef_IsTaggedInt(frame_in(frame)->localsplus[first_operand(frame) + place]))
    return NULL;
#endif
  return variable_of(frame_in(frame), first_operand(frame) + place);
}

void memgauge_replace_stack_item(PyFrameObject* frame, int place, PyObject* item) {
  const int index = first_operand(frame) + place;
#if PY_VERSION_HEX >= 0x030E0000
  const _PyStackRef replaced = frame_in(frame)->localsplus[index];
  frame_in(frame)->localsplus[index] = PyStackRef_FromPyObjectSteal(item);
  PyStackRef_CLOSE(replaced);
#elif PY_VERSION_HEX >= 0x030B0000
  Py_SETREF(frame_in(frame)->localsplus[index], item);
#else
  Py_SETREF(frame->f_localsplus[index], item);
#endif
}

PyObject* memgauge_unshared_number(PyObject* number) {
  if (PyFloat_CheckExact(number)) return PyFloat_FromDouble(PyFloat_AS_DOUBLE(number));
  int is_huge = 0;
  const long long value = PyLong_AsLongLongAndOverflow(number, &is_huge);
  if (is_huge != 0) return Py_NewRef(number);
  const long long unshared = 1 << 20;
  if (value <= -unshared || value >= unshared) return PyLong_FromLongLong(value);
  // No public function makes one, so an integer of one digit is overwritten.
  PyLongObject* const copy = (PyLongObject*)PyLong_FromLongLong(value < 0 ? -unshared : unshared);
  if (copy == NULL) return NULL;
#if PY_VERSION_HEX >= 0x030C0000
  copy->long_value.ob_digit[0] = (digit)llabs(value);
  if (value == 0) copy->long_value.lv_tag = 1;
#else
  copy->ob_digit[0] = (digit)llabs(value);
  if (value == 0) Py_SET_SIZE(copy, 0);
#endif
  return (PyObject*)copy;
}

#endif
