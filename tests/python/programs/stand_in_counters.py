"""STAND-INS for the counters of devices that the test machines lack.

They have the names and shapes that each framework documents. The frameworks around them are real.
"""

import types


class Allocator:
    def __init__(self):
        self.now = self.peak = self.reserved = self.peak_reserved = 0
        self.started = False

    def change(self, size):
        self.started = True
        self.now += size
        self.peak = max(self.peak, self.now)
        self.reserved = max(self.reserved, self.now)
        self.peak_reserved = max(self.peak_reserved, self.reserved)

    def spike(self, size):
        self.change(size)
        self.change(-size)

    def reset(self, *_):
        self.peak, self.peak_reserved = self.now, self.reserved

    def empty_cache(self):
        self.reserved = self.now


def torch_module(kind, allocator, total=1 << 30):
    def memory_stats(_index):
        assert allocator.started, "reading would have initialised the device"
        if kind == "hpu":
            return {"InUse": allocator.now, "MaxInUse": allocator.peak, "Limit": total}
        return {
            "allocated_bytes.all.current": allocator.now,
            "allocated_bytes.all.peak": allocator.peak,
            "reserved_bytes.all.current": allocator.reserved,
            "reserved_bytes.all.peak": allocator.peak_reserved,
        }

    if kind == "mps":
        return types.SimpleNamespace(
            current_allocated_memory=lambda: allocator.now,
            driver_allocated_memory=lambda: allocator.reserved,
            recommended_max_memory=lambda: total,
            empty_cache=allocator.empty_cache,
        )
    return types.SimpleNamespace(
        is_available=lambda: True,
        is_initialized=lambda: allocator.started,
        device_count=lambda: 1,
        current_device=lambda: 0,
        memory_stats=memory_stats,
        reset_peak_memory_stats=allocator.reset,
        get_device_properties=lambda _: types.SimpleNamespace(name=kind, total_memory=total),
        mem_get_info=lambda _: (total - allocator.reserved, total),
        **({} if kind == "hpu" else {"empty_cache": allocator.empty_cache}),
    )


def give_tensorflow_a_gpu(tf, allocator):
    def get_memory_info(device):
        if device != "GPU:0":
            raise ValueError(f"No matching devices found for {device!r}")
        return {"current": allocator.now, "peak": allocator.peak}

    tf.config.experimental.get_memory_info = get_memory_info
    tf.config.experimental.reset_memory_stats = allocator.reset


def give_jax_counters(jax, allocator):
    def memory_stats(_device):
        return {
            "bytes_in_use": allocator.now,
            "peak_bytes_in_use": allocator.peak,
            "pool_bytes": -1,
        }

    jax.Device.memory_stats = memory_stats
