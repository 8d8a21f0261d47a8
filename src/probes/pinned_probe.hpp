#pragma once

namespace memgauge::probes {

/// Reports the page-locked blocks that PyTorch takes from the driver.
void attach_pinned_probe();

}  // namespace memgauge::probes
