"""Names the stages of training frameworks while a recording runs."""

from __future__ import annotations

from memgauge import _core, _counters
from memgauge_startup.imports import when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# Module, then for each method: its class, its name and its stage.
_METHODS = {
    "transformers.trainer": [
        ("Trainer", "train", "train"),
        ("Trainer", "evaluate", "eval"),
        ("Trainer", "predict", "predict"),
        ("Trainer", "_save_checkpoint", "save"),
        ("Trainer", "save_model", "save"),
    ],
    "mmengine.runner.loops": [
        ("EpochBasedTrainLoop", "run", "train"),
        ("IterBasedTrainLoop", "run", "train"),
        ("ValLoop", "run", "eval"),
        ("TestLoop", "run", "predict"),
    ],
    "mmengine.runner.runner": [("Runner", "save_checkpoint", "save")],
}
for _package in ("lightning.pytorch", "pytorch_lightning"):
    _METHODS |= {
        f"{_package}.loops.fit_loop": [("_FitLoop", "run", "train")],
        f"{_package}.loops.evaluation_loop": [("_EvaluationLoop", "run", "eval")],
        f"{_package}.loops.prediction_loop": [("_PredictionLoop", "run", "predict")],
        f"{_package}.trainer.trainer": [("Trainer", "save_checkpoint", "save")],
    }


def name_stages() -> None:
    for module in _METHODS:
        when_imported(module, _wrap_methods)


def _wrap_methods(module: Any) -> None:
    import functools

    for class_name, method_name, stage in _METHODS[module.__name__]:
        owner: Any = getattr(module, class_name, None)
        method = vars(owner).get(method_name) if owner else None
        if callable(method) and not isinstance(method, _core.Wrapper):
            wrapper = _core.Wrapper(method, _entering(stage), _leave)
            setattr(owner, method_name, functools.update_wrapper(wrapper, method))


def _entering(stage: str) -> Callable[[], int]:
    def enter() -> int:
        # The program did not ask for this stage, so its peak counters are not ours to reset.
        _counters.stage_begins(reset_peaks=False)
        return _core.begin_stage_unless_inside(stage)

    return enter


def _leave(stage: int) -> None:
    _counters.refresh()
    _core.end_stage(stage)
    _counters.stage_ended()
