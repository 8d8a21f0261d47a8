// Preloaded. Writes to recordings fail or stall while a file named `full` or `stalled` exists.
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier)
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_recording(int descriptor) {
  char link[64];
  char path[4096] = {0};
  return snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor) > 0 &&
         readlink(link, path, sizeof path - 1) > 0 && strstr(path, ".mgr") != NULL;
}

ssize_t pwrite(int descriptor, const void* bytes, size_t count, off_t offset) {
  while (access("stalled", F_OK) == 0 && is_recording(descriptor)) usleep(20000);
  if (access("full", F_OK) == 0 && is_recording(descriptor)) {
    errno = ENOSPC;
    return -1;
  }
  return syscall(SYS_pwrite64, descriptor, bytes, count, offset);
}
