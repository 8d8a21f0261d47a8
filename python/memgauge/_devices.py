"""The names of devices."""

from __future__ import annotations

from memgauge import _torch

_HOST_DEVICES = ("cpu", "host")
_GPU_TYPES = ("cuda", "xpu")


def device_name(device: object) -> str:
    """From "cuda:0", "cuda", 0 or a `torch.device`."""
    if isinstance(device, int) and not isinstance(device, bool):
        device = f"cuda:{device}"
    name = str(device)
    kind, colon, index = name.partition(":")
    if kind in _HOST_DEVICES:
        return kind
    if kind in _GPU_TYPES and index.isdecimal():
        return name
    if name == "cuda" and not colon:
        return f"cuda:{_torch.current_gpu()}"
    raise ValueError(f"{name!r} is not a device; write one like 'cuda:0', 'cpu' or 'host'")


def has_cache(device: str) -> bool:
    return device not in _HOST_DEVICES
