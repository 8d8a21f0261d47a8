"""`memgauge.read`."""

from __future__ import annotations

from memgauge import _core, _counters
from memgauge._devices import device_name


class Reading:
    """A device's memory at one moment, in bytes. What cannot be known is None."""

    __slots__ = ("allocated", "device", "ooms", "reserved", "retries", "total")

    def __init__(self, device: str) -> None:
        self.device = device
        self.allocated, self.reserved, self.total, self.retries, self.ooms = _core.read(device)

    @property
    def free(self) -> int | None:
        """What the driver could still give. Slow next to the rest, so it is read when asked for."""
        return _core.read_free(self.device)

    @property
    def unknown(self) -> dict[str, str]:
        """For each figure that is None, the reason."""
        reasons = {
            "reserved": "this memory has no cache",
            "total": "the program has not started this device, or there is none",
            "free": "the program has no context on this device, and memgauge never creates one",
        }
        return {name: why for name, why in reasons.items() if getattr(self, name) is None}

    def __repr__(self) -> str:
        names = ("device", "allocated", "reserved", "free", "total", "retries", "ooms")
        return f"Reading({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"


def read(device: object = "cuda") -> Reading:
    """Read "cuda:0", "cpu" (CPU tensors) or "host" (the process's RSS).

    Never initialises or synchronises a device.
    """
    _counters.refresh_if_due()
    return Reading(device_name(device))
