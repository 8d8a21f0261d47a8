#define Py_BUILD_CORE_MODULE
#include "bindings/python_frames.h"

#if PY_VERSION_HEX >= 0x030F0000 || defined(Py_GIL_DISABLED) || defined(PYPY_VERSION)

int memgauge_frames_are_readable(void) { return 0; }
uint64_t memgauge_frames_fingerprint(void) { return 0; }
void memgauge_visit_frames(void (*visit)(PyCodeObject*, int, void*), void* context) {
  (void)visit;
  (void)context;
}

#else

#if PY_VERSION_HEX >= 0x030E0000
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

#else

typedef PyFrameObject Frame;

static Frame* top_frame(PyThreadState* thread) { return thread->frame; }
static Frame* caller_of(Frame* frame) { return frame->f_back; }
static PyCodeObject* code_of(Frame* frame) { return frame->f_code; }
static int is_running(Frame* frame) { return frame->f_lasti >= 0; }
static int offset_of(Frame* frame) { return frame->f_lasti * (int)sizeof(_Py_CODEUNIT); }

static uint64_t position_of(Frame* frame) {
  return (uintptr_t)frame->f_code ^ ((uint64_t)frame->f_lasti << 44U);
}

#endif

static Frame* current_frame(void) {
  PyThreadState* const thread = PyGILState_GetThisThreadState();
  return thread == NULL ? NULL : top_frame(thread);
}

int memgauge_frames_are_readable(void) { return 1; }

uint64_t memgauge_frames_fingerprint(void) {
  uint64_t hash = 0;
  int depth = 0;
  for (Frame* frame = current_frame(); frame != NULL && depth < max_depth;
       frame = caller_of(frame), ++depth) {
    hash = (((hash << 23U) | (hash >> 41U)) ^ position_of(frame)) * 0x9e3779b97f4a7c15ULL;
  }
  return hash;
}

void memgauge_visit_frames(void (*visit)(PyCodeObject*, int, void*), void* context) {
  int depth = 0;
  for (Frame* frame = current_frame(); frame != NULL && depth < max_depth;
       frame = caller_of(frame), ++depth) {
    PyCodeObject* const code = code_of(frame);
    if (code != NULL && is_running(frame)) {
      visit(code, PyCode_Addr2Line(code, offset_of(frame)), context);
    }
  }
}

#endif
