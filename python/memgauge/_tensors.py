"""`memgauge.tensors`."""

from __future__ import annotations

from memgauge import _backends, _core, _counters
from memgauge._devices import device_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class TensorRow(dict[str, "Any"]):
    """Tensors that are alike. Its keys are also attributes; what is not known is None."""

    def __getattr__(self, key: str) -> Any:
        if key not in self:
            raise AttributeError(f"a row has no field {key!r}; it has {', '.join(self)}")
        return self[key]


class TensorRows(list[TensorRow]):
    """Largest first. It prints as a table."""

    def __init__(self, device: str, found: _core.LiveTensors) -> None:
        import json

        super().__init__(map(TensorRow, json.loads(found.rows_json())))
        self.device = device
        self.in_tracebacks = found.in_tracebacks
        self.in_outputs = found.in_outputs

    def __repr__(self) -> str:
        from memgauge.render.displays import tensors_display

        return tensors_display(self).to_text()

    def _repr_pretty_(self, printer: Any, _is_cycle: bool) -> None:
        printer.text(repr(self))

    def _repr_html_(self) -> str:
        from memgauge.render.displays import tensors_display

        return tensors_display(self).to_html()


def used_devices() -> list[str]:
    """The accelerators that hold memory, and then "cpu"."""
    _counters.refresh(force=True)
    started = (f"{kind}:{i}" for kind, each in _backends.BY_KIND.items() for i in each.started())
    return [*(name for name in started if _core.read(name)[0]), "cpu"]


def tensors(device: object = None) -> TensorRows:
    """What is alive on a device now, and what holds it. By default, on the fullest GPU, or if none
    holds any, on the CPU.

    Each row has `shape`, `dtype`, `count`, `bytes`, `holder`, `file` and `line`. It frees nothing.
    """
    if device is None:
        device = max(used_devices()[:-1], key=lambda name: _core.read(name)[0], default="cpu")
    name = device_name(device)
    if name == "host":
        raise ValueError("'host' is all of the process's memory; its tensors are on 'cpu'")
    _counters.refresh(force=True)
    return TensorRows(name, _core.list_live_tensors(name, None, []))
