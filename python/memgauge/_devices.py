"""The names of devices."""

from __future__ import annotations

from memgauge import _backends

HOST_DEVICES = ("cpu", "host")


def device_name(device: object) -> str:
    """From "cuda:0", "cuda", 0 or a `torch.device`."""
    if isinstance(device, int) and not isinstance(device, bool):
        device = f"cuda:{device}"
    name = str(device)
    kind, colon, index = name.partition(":")
    if kind in HOST_DEVICES:
        return kind
    backend = _backends.BY_KIND.get(kind)
    if backend is not None and index.isdecimal():
        if int(index) and (started := backend.started()) and int(index) not in started:
            raise ValueError(f"there is no {name}; this process has {len(started)} of that kind")
        return f"{kind}:{int(index)}"
    if backend is not None and not colon:
        return f"{kind}:{backend.current() if isinstance(backend, _backends.TorchBackend) else 0}"
    raise ValueError(f"{name!r} is not a device; write one like 'cuda:0', 'cpu' or 'host'")
