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

/// A hash of the position in every frame of the calling thread, or 0 if it has none.
uint64_t memgauge_frames_fingerprint(void);

/// Innermost first.
void memgauge_visit_frames(void (*visit)(PyCodeObject* code, int line, void* context),
                           void* context);

#ifdef __cplusplus
}
#endif
