"""Tensorpack's `GPUMemoryTracker`, for TensorFlow 2."""

from __future__ import annotations

from collections.abc import Sequence

from tensorpack.callbacks import Callback
from tensorpack.utils import logger

from memgauge import _backends
from memgauge.integrations._gpu_names import gpu_number
from memgauge.integrations._watch import Watch


class GPUMemoryTracker(Callback):  # type: ignore[misc]
    """Puts each epoch's peak as `PeakMemory(MB)/gpu:N`, in millions of bytes."""

    _chief_only = False

    def __init__(self, devices: Sequence[int | str] = (0,)) -> None:
        if not isinstance(devices, list | tuple):
            raise AssertionError(devices)  # As the original does.
        self._devices = [f"/gpu:{each}" if isinstance(each, int) else each for each in devices]
        self._disabled = False
        self._indexes: dict[str, int] = {}
        self._watch: Watch | None = None

    def _before_train(self) -> None:
        _backends.TENSORFLOW.session_is_running = True
        for device in self._devices:
            number = gpu_number(device)
            if number is not None and number in _backends.TENSORFLOW.started():
                self._indexes[device] = number
            else:
                logger.warning(f"GPUMemoryTracker: TensorFlow has no GPU counters for {device}")
        self._disabled = not self._indexes

    def _before_epoch(self) -> None:
        if not self._disabled:
            self._watch = Watch()

    def _take_peaks(self) -> dict[str, float]:
        if self._watch is None:
            return {}
        figures, self._watch = self._watch.stop(), None
        return {
            f"PeakMemory(MB){device}": figures[f"tensorflow:{index}"].peak / 1e6
            for device, index in self._indexes.items()
        }

    def _after_epoch(self) -> None:
        for name, peak in self._take_peaks().items():
            self.trainer.monitors.put_scalar(name, peak)

    def _after_train(self) -> None:
        """An epoch that was cut short, perhaps by running out of memory, has a peak too."""
        for name, peak in self._take_peaks().items():
            self.trainer.monitors.put_scalar(name, peak)
            logger.info(f"{name}: {peak:.1f} in the unfinished epoch")


PeakMemoryTracker = GPUMemoryTracker
