#pragma once

namespace memgauge::virtual_gpu {

constexpr int driver_version = 13'050;

/// A device's attribute, by the number that the runtime and the driver share. Zero if unknown.
int device_attribute(int attribute, int device_index);

}  // namespace memgauge::virtual_gpu
