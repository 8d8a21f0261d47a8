#pragma once

namespace memgauge::probes {

/// Reports the blocks that PyTorch hands to cuBLAS to work in.
void attach_workspace_probe();

}  // namespace memgauge::probes
