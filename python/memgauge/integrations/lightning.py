"""OTX's `GPUMemMonitor`, for both `lightning` and `pytorch_lightning`."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from typing import Any

import torch

import memgauge
from memgauge import _backends
from memgauge.integrations._watch import Watch

_GIB = 1 << 30
# Its engine adds this monitor unless a callback is already an instance of it.
_OTX_MODULE = "getitune.backend.lightning.callbacks.gpu_mem_monitor"


def _base_classes() -> list[type]:
    """Each package accepts only its own Callback, and either may be imported after this."""
    packages = [
        name
        for name in ("lightning.pytorch", "pytorch_lightning")
        if importlib.util.find_spec(name.partition(".")[0])
    ]
    if not packages:
        raise ModuleNotFoundError("GPUMemMonitor needs lightning or pytorch_lightning")
    original = [sys.modules[_OTX_MODULE].GPUMemMonitor] if _OTX_MODULE in sys.modules else []
    return original + [importlib.import_module(name).Callback for name in packages]


class GPUMemMonitor(*_base_classes()):  # type: ignore[misc]
    """Logs the accelerator's memory, in GiB, at each batch.

    `gpu_mem` is the reserved memory. With `legacy_sum` it is allocated plus reserved, as in the
    original, which counts every tensor twice.
    """

    # Here as well, because subclasses of the original have no `__init__` to call.
    legacy_sum = False
    _watch: Watch | None = None
    _predict_step = 0
    _predict_suffix = ""

    def __init__(self, legacy_sum: bool = False) -> None:
        self.legacy_sum = legacy_sum

    def _get_and_log_device_stats(self, trainer: Any, pl_module: Any) -> None:
        device = trainer.strategy.root_device
        if device.type not in _backends.BY_KIND:
            return
        reading = memgauge.read(device)
        figures = {"gpu_mem": reading.allocated, "gpu_mem_allocated_gib": reading.allocated}
        if reading.reserved is not None:
            figures["gpu_mem"] = reading.reserved + (reading.allocated if self.legacy_sum else 0)
            figures["gpu_mem_reserved_gib"] = reading.reserved
        self._log(trainer, pl_module, figures)

    def _batch_starts(self, trainer: Any, pl_module: Any, *_: Any, **__: Any) -> None:
        self._get_and_log_device_stats(trainer, pl_module)
        if trainer.strategy.root_device.type in _backends.BY_KIND:
            self._watch = Watch()

    def _batch_ends(self, trainer: Any, pl_module: Any, *_: Any, **__: Any) -> None:
        if self._watch is not None:
            figures, self._watch = self._watch.stop(), None
            peak = figures[trainer.strategy.root_device].peak
            self._log(trainer, pl_module, {"gpu_mem_peak_gib": peak})

    on_train_batch_start = on_validation_batch_start = on_test_batch_start = _batch_starts
    on_train_batch_end = on_validation_batch_end = _batch_ends
    on_test_batch_end = on_predict_batch_end = _batch_ends

    def on_predict_batch_start(
        self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        several = len(trainer.num_predict_batches) > 1
        self._predict_suffix = f"/dataloader_idx_{dataloader_idx}" if several else ""
        self._predict_step = batch_idx
        self._batch_starts(trainer, pl_module)

    def on_exception(self, *_: Any, **__: Any) -> None:
        self._watch = None

    def _log(self, trainer: Any, pl_module: Any, figures: dict[str, int]) -> None:
        values = {name: round(size / _GIB, 2) for name, size in figures.items()}
        if trainer.predicting:  # Lightning forbids `log` there.
            named = {f"predict/{n}{self._predict_suffix}": value for n, value in values.items()}
            for logger in trainer.loggers:
                logger.log_metrics(named, self._predict_step)
            return
        for name, value in values.items():
            # A plain number would be put on the GPU, and then be waited for.
            pl_module.log(
                name,
                torch.tensor(value, dtype=torch.float32, device="cpu"),
                prog_bar=name == "gpu_mem",
                on_step=True,
                on_epoch=False,
                batch_size=1,
            )
