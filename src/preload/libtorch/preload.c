// `memgauge run` preloads this into a LibTorch program, and so into all of its children too. It
// needs libc alone, and loads the core only where there is something to measure.
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier)
#include <dlfcn.h>
#include <stdlib.h>

__attribute__((constructor)) static void join_run(void) {
  const char* const folder = getenv("MEMGAUGE_RUN");
  const int is_python = dlsym(RTLD_DEFAULT, "Py_IsInitialized") != NULL;
  if (folder != NULL && !is_python && dlopen("libc10.so", RTLD_LAZY | RTLD_NOLOAD) != NULL) {
    void* const core = dlopen(CORE, RTLD_NOW | RTLD_LOCAL);
    void (*const join)(const char*) = core == NULL ? NULL : dlsym(core, "memgauge_join_run");
    if (join != NULL) join(folder);
  }
  (void)dlerror();  // The program must not find an error of ours.
}
