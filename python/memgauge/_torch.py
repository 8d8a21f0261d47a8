"""Attaches to PyTorch: the probes, the blocks that already exist, and optimizer steps."""

from __future__ import annotations

import os
import sys

from memgauge import _core, _counters, _metadata, _release

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

OPERATORS_VARIABLE = "MEMGAUGE_OPERATORS"


def is_compiling() -> bool:
    """Replaced on attaching. True while `torch.compile` traces the caller."""
    return False


def attach(torch: Any) -> None:
    try:
        _attach(torch)
    except Exception as error:
        _metadata.note_gap("torch", f"memgauge could not attach to PyTorch: {type(error).__name__}")
        raise


def _attach(torch: Any) -> None:
    global is_compiling  # noqa: PLW0603
    attachment = _counters.attachment = _core.attach_to_torch()
    if attachment is None:
        return
    is_compiling = torch.compiler.is_dynamo_compiling
    if torch.version.cuda is None and "MEMGAUGE_FIT" in os.environ:
        _metadata.note("unknown.cuda", _metadata.NO_CUDA_BUILD)
    if not attachment.cpu_tensors:
        for key in ("notice.cpu", "unknown.cpu_tensors"):
            _metadata.note(key, "CPU tensors are not counted: their allocator is not hooked")
    _watch_optimizers(torch)
    _core.watch_objects(torch)
    if attachment.is_late:
        _core.attach_late(lambda: _segments(torch))
        _note_earlier_settings(torch)
    _counters.refresh(force=True)
    # With values, the operator layer is on already.
    if OPERATORS_VARIABLE in os.environ and "MEMGAUGE_VALUES" not in os.environ:
        from memgauge_startup import dispatch_mode

        dispatch_mode.start_describing()


def _segments(torch: Any) -> Any:
    try:
        return torch.cuda.memory_snapshot(include_traces=False)
    except TypeError:
        return torch.cuda.memory_snapshot()


def _note_earlier_settings(torch: Any) -> None:
    read_settings = getattr(torch._C, "_accelerator_getAllocatorSettings", None)
    _metadata.note(
        "allocator_settings",
        read_settings()
        if read_settings
        else torch.cuda.memory._snapshot()["allocator_settings"]["PYTORCH_CUDA_ALLOC_CONF"],
    )
    read_fraction = getattr(torch.cuda, "get_per_process_memory_fraction", None)
    for index in range(torch.cuda.device_count()):
        if read_fraction is None:
            reason = "this PyTorch cannot say what was set before memgauge was imported"
            _metadata.note("unknown.memory_fraction", reason, f"cuda:{index}")
        elif torch.cuda.memory_reserved(index) and (fraction := read_fraction(index)) < 1:
            _metadata.note("memory_fraction", repr(fraction), f"cuda:{index}")


def _watch_optimizers(torch: Any) -> None:
    def on_step() -> None:
        _counters.refresh()
        _release.after_step()
        if not has_rank and distributed.is_available() and distributed.is_initialized():
            has_rank.append(True)
            _metadata.note("rank", str(distributed.get_rank()))

    has_rank: list[bool] = []
    distributed = torch.distributed
    eval_frame = getattr(getattr(torch._C, "_dynamo", None), "eval_frame", None)
    before, after = _core.optimizer_hooks(on_step, getattr(eval_frame, "set_eval_frame", None))
    # `torch.optim` deletes this attribute.
    optimizer = sys.modules["torch.optim.optimizer"]
    optimizer.register_optimizer_step_pre_hook(before)
    optimizer.register_optimizer_step_post_hook(after)
