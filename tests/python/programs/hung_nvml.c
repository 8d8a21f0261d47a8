// Preloaded. Opening NVML gives this library instead, and it never answers.
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier)
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int nvmlInit_v2(void) {
  if (puts("NVML hangs") >= 0 && fflush(stdout) == 0) {
    for (;;) pause();
  }
  return 1;
}

void* dlopen(const char* name, int mode) {
  void* (*real)(const char*, int) = dlsym(RTLD_NEXT, "dlopen");
  Dl_info caller;
  Dl_info self;
  const int is_ours = dladdr(__builtin_return_address(0), &caller) &&
                      strstr(caller.dli_fname, "libmemgauge.so") && dladdr(nvmlInit_v2, &self);
  return real(is_ours && name && strstr(name, "nvidia-ml") ? self.dli_fname : name, mode);
}
