"""Hugging Face's `TrainerMemoryTracker`, and per-step figures for the Trainer's loggers."""

from __future__ import annotations

import functools
import gc
import importlib
import inspect
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from transformers import TrainerCallback, trainer_utils

import memgauge
from memgauge import _backends
from memgauge.integrations._watch import Watch


def _callers() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def _identity(frame: FrameType) -> tuple[int, int]:
    """Keeping the frame itself would keep its tensors."""
    return id(frame), id(frame.f_code)


def _summary(figures: memgauge.StageFigures) -> dict[str, int]:
    return {
        "begin": figures.begin,
        "end": figures.end,
        "alloc": figures.retained,
        "peaked": figures.peak - figures.end,
    }


def _only_forwards(frame: FrameType) -> bool:
    """One of the tracker's own methods, an override of one, or a decorator's wrapper."""
    code = frame.f_code
    is_wrapper = bool(code.co_flags & inspect.CO_VARARGS and code.co_freevars)
    return is_wrapper or code.co_name in vars(TrainerMemoryTracker)


class TrainerMemoryTracker(trainer_utils.TrainerMemoryTracker):  # type: ignore[misc]
    """Takes the original's place. It inherits only its table of `stages`, and its type."""

    def __init__(
        self,
        skip_memory_metrics: bool = False,
        *,
        collect_garbage: bool = True,
        empty_cache: bool = True,
    ) -> None:
        self.skip_memory_metrics = skip_memory_metrics
        if skip_memory_metrics:
            return
        self._collect_garbage = collect_garbage
        self._empty_cache = empty_cache
        accelerator = _backends.accelerator()
        self._kind = accelerator.kind if accelerator else None
        # Outermost first, each with the call that started it.
        self._open: dict[str, tuple[Watch | None, tuple[int, int]]] = {}
        # Stages that ran inside the outermost one, to be reported with it.
        self._nested: dict[str, dict[str, dict[str, int]]] = {}
        self.init_reported = False
        self.cpu: dict[str, dict[str, int]] = {}
        if self._kind:
            self.gpu: dict[str, dict[str, int]] = {}

    @property
    def cur_stage(self) -> str | None:
        return next(iter(self._open), None)

    @cur_stage.setter
    def cur_stage(self, stage: str | None) -> None:
        self._open = {name: entry for name, entry in self._open.items() if name == stage}

    def __getattr__(self, name: str) -> Any:
        """The original's attributes that cannot be pickled, or that follow from others."""
        if name == "process":
            return importlib.import_module("psutil").Process()
        if name == "torch":
            return sys.modules["torch"] if self._kind else None
        if name == "peak_monitoring":
            return bool(self._open)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def cpu_mem_used(self) -> int:
        return memgauge.read("host").allocated

    def _stage_frame(self) -> FrameType:
        for frame in _callers():
            if frame.f_code.co_name in self.stages or not _only_forwards(frame):
                break
        if frame.f_code.co_name not in self.stages:
            raise ValueError(
                f"the memory tracker was called from {frame.f_code.co_name}, "
                f"and not from one of {list(self.stages)}"
            )
        return frame

    def derive_stage(self) -> str:
        return str(self.stages[self._stage_frame().f_code.co_name])

    def _settle(self) -> None:
        if self._collect_garbage:
            gc.collect()
        if self._empty_cache:
            memgauge.release_cache("always")

    def start(self) -> None:
        if self.skip_memory_metrics:
            return
        stage = self.derive_stage()
        # A stage whose call is no longer under way was ended by an exception.
        under_way = {_identity(frame) for frame in _callers()}
        self._open = {
            name: entry
            for name, entry in self._open.items()
            if name != stage and entry[1] in under_way
        }
        # Settling inside training would slow it, and change its figures.
        if not self._open:
            self._nested = {}
            self._settle()
        self._open[stage] = Watch(host=True), _identity(self._stage_frame())

    def stop(self, stage: str) -> None:
        if self.skip_memory_metrics or stage not in self._open:
            return
        while next(reversed(self._open)) != stage:
            self._open.popitem()
        watch, _ = self._open.pop(stage)
        if watch is None:  # The tracker was copied while the stage was open.
            return
        if not self._open:
            self._settle()
        figures = watch.stop()
        found = {"cpu": figures["host"], **({"gpu": figures[self._kind]} if self._kind else {})}
        for where, each in found.items():
            getattr(self, where)[stage] = _summary(each)
            setattr(self, f"{where}_mem_used_at_start", each.begin)
            setattr(self, f"{where}_mem_used_now", each.end)
            setattr(self, f"{where}_mem_used_peak", each.peak)
            if self._open:
                self._keep_highest(stage, where, _summary(each))

    def _keep_highest(self, stage: str, where: str, summary: dict[str, int]) -> None:
        kept = self._nested.setdefault(stage, {})
        kept[where] = max(kept.get(where, summary), summary, key=lambda s: s["end"] + s["peaked"])

    def _results(self, stage: str) -> dict[str, dict[str, int]]:
        tables = {where: getattr(self, where, {}) for where in ("cpu", "gpu")}
        return {where: table[stage] for where, table in tables.items() if stage in table}

    def update_metrics(self, stage: str, metrics: dict[str, Any]) -> None:
        if self.skip_memory_metrics:
            return
        outermost = self.cur_stage in (None, stage)
        init = self._results("init") if outermost and not self.init_reported else {}
        self.init_reported |= outermost
        reported = {
            "init": init,
            stage: self._results(stage),
            **(self._nested if outermost else {}),
        }
        for name, results in reported.items():
            for figure in ("alloc", "peaked"):
                for where, summary in results.items():
                    metrics[f"{name}_mem_{where}_{figure}_delta"] = summary[figure]
        for where, summary in init.items():
            metrics[f"before_init_mem_{where}"] = summary["begin"]

    def stop_and_update_metrics(self, metrics: dict[str, Any] | None = None) -> None:
        if self.skip_memory_metrics:
            return
        stage = self.derive_stage()
        self.stop(stage)
        if metrics is not None:
            self.update_metrics(stage, metrics)


def install(trainer: Any = None, *, collect_garbage: bool = True, empty_cache: bool = True) -> None:
    """Make every Trainer that is built from now on use this tracker, and `trainer` too.

    As with the original, figures appear only with `skip_memory_metrics=False`.
    """
    create = functools.partial(
        TrainerMemoryTracker, collect_garbage=collect_garbage, empty_cache=empty_cache
    )
    module: Any = importlib.import_module("transformers.trainer")
    module.TrainerMemoryTracker = (
        TrainerMemoryTracker if collect_garbage and empty_cache else create
    )
    if trainer is None:
        return
    old, new = trainer._memory_tracker, create(trainer.args.skip_memory_metrics)
    for name in ("cpu", "gpu", "init_reported"):
        if hasattr(old, name) and hasattr(new, name):
            setattr(new, name, getattr(old, name))
    trainer._memory_tracker = new


class MemoryCallback(TrainerCallback):  # type: ignore[misc]
    """Adds `step_mem_*` figures, in bytes, to each training log.

    The peaks are the highest of the training steps since the last log.
    """

    def __init__(self) -> None:
        self._watch: Watch | None = None
        self._peaks: dict[str, int] = {}

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._peaks = {}
        # The Trainer calls its loggers before the user's callbacks, and gives a callback no way
        # to go first but through its caller.
        frame = next((f for f in _callers() if f.f_code.co_name == "call_event"), None)
        if frame is not None:
            handler = frame.f_locals["self"]
            handler.callbacks = sorted(handler.callbacks, key=lambda each: each is not self)

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._watch = Watch(host=True)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._watch is None:
            return
        figures, self._watch = self._watch.stop(), None
        peaks = {"step_mem_cpu_peak": figures["host"].peak}
        if args.device.type in _backends.BY_KIND:
            peaks["step_mem_gpu_peak"] = figures[args.device].peak
        self._peaks = {name: max(peak, self._peaks.get(name, 0)) for name, peak in peaks.items()}

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        if not (logs and "loss" in logs and self._peaks):
            return
        figures, self._peaks = self._peaks, {}
        if "step_mem_gpu_peak" in figures:
            reading = memgauge.read(args.device)
            figures["step_mem_gpu_allocated"] = reading.allocated
            if reading.reserved is not None:
                figures["step_mem_gpu_reserved"] = reading.reserved
        logs.update(figures)
        if state.log_history:
            state.log_history[-1].update(figures)
