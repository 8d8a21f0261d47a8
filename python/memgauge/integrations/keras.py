"""Each epoch's peak GPU memory, as a Keras 3 callback."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import keras

from memgauge import _backends, _core
from memgauge.integrations._gpu_names import gpu_number
from memgauge.integrations._watch import Watch


class GPUMemoryTracker(keras.callbacks.Callback):  # type: ignore[misc]
    """Adds `PeakMemory(MB)/gpu:N`, in millions of bytes, to each epoch's logs.

    Put it before callbacks that should see the figure. `devices` are like 0 or "/gpu:0"; the
    default is every device in use.
    """

    def __init__(self, devices: Sequence[int | str] | None = None) -> None:
        super().__init__()
        self._indexes = None if devices is None else {gpu_number(each) for each in devices}
        self._watch: Watch | None = None

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._watch = Watch()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self._watch is None or logs is None:
            return
        figures, self._watch = self._watch.stop(), None
        framework = keras.backend.backend()
        kinds = [each.kind for each in _backends.TORCH] if framework == "torch" else [framework]
        peaks = {}
        for device in figures:
            kind, _, index = device.partition(":")
            if kind in kinds and (self._indexes is None or int(index) in self._indexes):
                peaks[f"PeakMemory(MB)/gpu:{index}"] = figures[device].peak / 1e6
        if len(peaks) < len(self._indexes or [0]):
            which = "GPU" if self._indexes is None else "GPU for some of its devices"
            _core.warn_once("keras", f"GPUMemoryTracker finds no {framework} {which} in use")
        logs.update(peaks)


PeakMemoryTracker = GPUMemoryTracker
