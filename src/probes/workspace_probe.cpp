#include "probes/workspace_probe.hpp"

#include <cstddef>

#include "probes/elf_object.hpp"
#include "probes/observation.hpp"

namespace memgauge::probes {
namespace {

using Any = const void*;

int (*real_set_workspace)(Any, Any, std::size_t) = nullptr;
int (*real_lt_matmul)(Any, Any, Any, Any, Any, Any, Any, Any, Any, Any, Any, Any, Any, Any,
                      std::size_t, Any) = nullptr;

/// Some versions keep a workspace for each thread, and some allocate one for each product.
void note(Any workspace) {
  if (workspace != nullptr) notify(UsedAsWorkspace{address_of(workspace)});
}

int hooked_set_workspace(Any handle, Any workspace, std::size_t size) {
  note(workspace);
  return real_set_workspace(handle, workspace, size);
}

int hooked_lt_matmul(Any handle, Any operation, Any alpha, Any a, Any a_layout, Any b, Any b_layout,
                     Any beta, Any c, Any c_layout, Any d, Any d_layout, Any algorithm,
                     Any workspace, std::size_t size, Any stream) {
  note(workspace);
  return real_lt_matmul(handle, operation, alpha, a, a_layout, b, b_layout, beta, c, c_layout, d,
                        d_layout, algorithm, workspace, size, stream);
}

}  // namespace

void attach_workspace_probe() {
  const auto library = ElfObject::named("libtorch_cuda.so");
  if (!library) return;
  library->redirect("cublasSetWorkspace_v2", hooked_set_workspace, real_set_workspace);
  library->redirect("cublasLtMatmul", hooked_lt_matmul, real_lt_matmul);
}

}  // namespace memgauge::probes
