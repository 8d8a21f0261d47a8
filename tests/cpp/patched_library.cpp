// Stands where PyTorch's libraries do in elf_object_test.cpp.
#include <unistd.h>

extern "C" {

int call_import() { return ::getpid(); }

}  // extern "C"
