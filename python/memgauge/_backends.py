"""Where each framework keeps its memory counters. Nothing here imports or starts a framework."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Counters:
    """What a framework does not offer is None."""

    def __init__(
        self,
        allocated: int,
        reserved: int | None = None,
        peak_allocated: int | None = None,
        peak_reserved: int | None = None,
        retries: int = 0,
        ooms: int = 0,
    ) -> None:
        self.allocated, self.reserved = allocated, reserved
        self.peak_allocated, self.peak_reserved = peak_allocated, peak_reserved
        self.retries, self.ooms = retries, ooms


class Backend:
    """The devices "kind:0", "kind:1" and so on."""

    # Without a peak counter that can be reset, peaks come from sampling.
    resets_peak = True
    has_cache = False

    def __init__(self, kind: str) -> None:
        self.kind = kind

    def started(self) -> range:
        """The devices that can be read without initialising anything."""
        raise NotImplementedError

    def read(self, index: int) -> Counters | None:
        raise NotImplementedError

    def reset_peak(self, index: int) -> None:
        raise NotImplementedError

    def describe(self, index: int) -> dict[str, object]:
        """Metadata such as "name" and "capacity"."""
        return {}

    def free(self, index: int) -> int | None:
        """Only for a device that is in use: it may create a context."""
        return None


class TorchBackend(Backend):
    """A module of PyTorch's that follows `torch.cuda`."""

    has_cache = True

    @property
    def module(self) -> Any:
        # Not getattr: PyTorch imports some of its modules when they are first asked for.
        return getattr(sys.modules.get("torch"), "__dict__", {}).get(self.kind)

    def is_available(self) -> bool:
        """Unlike the rest, this may load a driver."""
        return self.module is not None and bool(self.module.is_available())

    def started(self) -> range:
        is_initialized = getattr(self.module, "is_initialized", None)
        return range(self.module.device_count() if is_initialized and is_initialized() else 0)

    def current(self) -> int:
        return int(self.module.current_device()) if self.started() else 0

    def read(self, index: int) -> Counters | None:
        stats = self.module.memory_stats(index)
        return Counters(
            stats.get("allocated_bytes.all.current", 0),
            stats.get("reserved_bytes.all.current", 0),
            stats.get("allocated_bytes.all.peak", 0),
            stats.get("reserved_bytes.all.peak", 0),
            stats.get("num_alloc_retries", 0),
            stats.get("num_ooms", 0),
        )

    def reset_peak(self, index: int) -> None:
        self.module.reset_peak_memory_stats(index)

    def describe(self, index: int) -> dict[str, object]:
        properties = self.module.get_device_properties(index)
        metadata = {"name": properties.name, "capacity": properties.total_memory}
        if hasattr(properties, "pci_bus_id") and hasattr(properties, "pci_domain_id"):
            metadata["pci_address"] = (
                f"{properties.pci_domain_id:04x}:{properties.pci_bus_id:02x}:"
                f"{properties.pci_device_id:02x}.0"
            )
        return metadata

    def free(self, index: int) -> int | None:
        return int(self.module.mem_get_info(index)[0])

    def is_capturing(self) -> bool:
        check = getattr(self.module, "is_current_stream_capturing", None)
        return bool(check and check())

    def empty_cache(self, index: int | None) -> None:
        """On a device that is in use: on another, the driver would first create a context."""
        if index is None or index == self.current():
            self.module.empty_cache()
            return
        with self.module.device(index):
            self.module.empty_cache()


class Cuda(TorchBackend):
    """NVIDIA's GPUs, and AMD's under ROCm."""

    def read(self, index: int) -> Counters | None:
        # Several times faster than the flat form, and `read` may come here after any new segment.
        stats = self.module.memory_stats_as_nested_dict(index)
        allocated, reserved = stats["allocated_bytes"]["all"], stats["reserved_bytes"]["all"]
        return Counters(
            allocated["current"],
            reserved["current"],
            allocated["peak"],
            reserved["peak"],
            stats["num_alloc_retries"],
            stats["num_ooms"],
        )


class Hpu(TorchBackend):
    """Its "reserved" is the pool's limit, and its pool cannot be returned."""

    has_cache = False

    def read(self, index: int) -> Counters | None:
        stats = self.module.memory_stats(index)
        return Counters(stats["InUse"], peak_allocated=stats["MaxInUse"])

    def describe(self, index: int) -> dict[str, object]:
        return {"capacity": self.module.memory_stats(index)["Limit"]}


class Mps(TorchBackend):
    """It has one device, no peak counter, and no way to ask whether it has been initialised."""

    resets_peak = False

    def started(self) -> range:
        module = getattr(getattr(sys.modules.get("torch"), "backends", None), "mps", None)
        return range(1 if module and module.is_built() and module.is_available() else 0)

    def is_available(self) -> bool:
        return bool(self.started())

    def current(self) -> int:
        return 0

    def read(self, index: int) -> Counters | None:
        return Counters(
            self.module.current_allocated_memory(), self.module.driver_allocated_memory()
        )

    def describe(self, index: int) -> dict[str, object]:
        return {"capacity": self.module.recommended_max_memory(), "unified": 1}

    def free(self, index: int) -> int | None:
        return max(
            0, int(self.module.recommended_max_memory() - self.module.driver_allocated_memory())
        )


class TensorFlow(Backend):
    """Its GPUs. Asking for their counters initialises the eager context."""

    _count: int | None = None
    # A `compat.v1.Session` uses the GPUs without that context.
    session_is_running = False

    def _counters(self) -> Any:
        return sys.modules["tensorflow"].config.experimental

    def started(self) -> range:
        if self._count is None:
            contexts = sys.modules.get("tensorflow.python.eager.context")
            context = getattr(contexts, "_context", None)
            if not (self.session_is_running or getattr(context, "_initialized", False)):
                return range(0)
            self._count = 0
            while self._count < 64 and self.read(self._count):
                self._count += 1
        return range(self._count)

    def read(self, index: int) -> Counters | None:
        try:
            info = self._counters().get_memory_info(f"GPU:{index}")
        except ValueError:  # There is no such device, or its allocator keeps no statistics.
            return None
        return Counters(info["current"], peak_allocated=info["peak"])

    def reset_peak(self, index: int) -> None:
        self._counters().reset_memory_stats(f"GPU:{index}")


class Jax(Backend):
    """Its local devices. It has a peak counter, but no reset."""

    resets_peak = False

    def started(self) -> range:
        is_started = getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None)
        return range(len(sys.modules["jax"].local_devices()) if is_started else 0)

    def _stats(self, index: int) -> dict[str, int]:
        stats = sys.modules["jax"].local_devices()[index].memory_stats() or {}
        return {name: value for name, value in stats.items() if value >= 0}

    def read(self, index: int) -> Counters | None:
        stats = self._stats(index)
        if "bytes_in_use" not in stats:
            return None
        # "bytes_reserved" is not PyTorch's "reserved"; the pool is.
        names = ("pool_bytes", "peak_bytes_in_use", "peak_pool_bytes")
        reserved, peak_allocated, peak_reserved = map(stats.get, names)
        return Counters(stats["bytes_in_use"], reserved, peak_allocated, peak_reserved)

    def describe(self, index: int) -> dict[str, object]:
        return {"capacity": self._stats(index).get("bytes_limit")}


# In the order in which Hugging Face's Trainer looks for an accelerator.
TORCH: tuple[TorchBackend, ...] = (
    Cuda("cuda"),
    TorchBackend("mlu"),
    TorchBackend("musa"),
    TorchBackend("xpu"),
    TorchBackend("npu"),
    Hpu("hpu"),
    Mps("mps"),
)
TENSORFLOW = TensorFlow("tensorflow")
BY_KIND: dict[str, Backend] = {each.kind: each for each in (*TORCH, TENSORFLOW, Jax("jax"))}


def accelerator() -> TorchBackend | None:
    return next((backend for backend in TORCH if backend.is_available()), None)
