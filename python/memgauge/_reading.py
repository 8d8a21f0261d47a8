"""`memgauge.read`."""

from __future__ import annotations

from memgauge import _backends, _core, _counters, _resident
from memgauge._devices import HOST_DEVICES, device_name


class Reading:
    """A device's memory at one moment, in bytes. What cannot be known is None."""

    __slots__ = ("_free", "active", "allocated", "device", "ooms", "reserved", "retries", "total")
    _free: int | None  # Set only in copies.

    def __init__(self, device: str) -> None:
        self.device = device
        self.allocated, self.reserved, self.active, self.total, self.retries, self.ooms = (
            _core.read(device)
        )

    @property
    def free(self) -> int | None:
        """What the driver could still give. Slow next to the rest, so it is read when asked for."""
        if hasattr(self, "_free"):
            return self._free
        free = _core.read_free(self.device)
        if free is not None or self.device in HOST_DEVICES or not (self.allocated or self.reserved):
            return free
        kind, _, index = self.device.partition(":")
        try:
            return _backends.BY_KIND[kind].free(int(index))
        except Exception:
            return None

    @property
    def unknown(self) -> dict[str, str]:
        """For each figure that is None, the reason."""
        reasons = {
            "reserved": "no cache is counted for this memory",
            "total": "the program has not started this device, or it does not tell its size",
            "free": "no driver tells it without a context, and memgauge never creates one",
        }
        return {name: why for name, why in reasons.items() if getattr(self, name) is None}

    def __getstate__(self) -> tuple[None, dict[str, object]]:
        """Takes `free` along: another process would read its own device's."""
        return None, {slot: getattr(self, slot.lstrip("_")) for slot in Reading.__slots__}

    def _known_sizes(self) -> dict[str, int]:
        names = ("allocated", "reserved", "free", "total")
        return {name: size for name in names if (size := getattr(self, name)) is not None}

    def __repr__(self) -> str:
        parts = [f"{name}={_core.format_size(n)}" for name, n in self._known_sizes().items()]
        parts += [f"{name}={n}" for name in ("retries", "ooms") if (n := getattr(self, name))]
        return f"Reading(device={self.device!r}, {', '.join(parts)})"

    def _repr_html_(self) -> str:
        from memgauge.render.displays import reading_display

        return reading_display(self.device, self._known_sizes()).to_html()


def read(device: object = "cuda") -> Reading:
    """Read "cuda:0", "cpu" (CPU tensors) or "host" (the process's RSS).

    Never initialises or synchronises a device.
    """
    name = device_name(device)
    if name not in HOST_DEVICES:
        _counters.refresh(kind=name.partition(":")[0])
    elif _core.is_portable:
        if name == "cpu":
            raise ValueError("the portable build does not count CPU tensors; read 'host'")
        _resident.offer()
    return Reading(name)
