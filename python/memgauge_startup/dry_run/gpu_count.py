"""Notices a program that asks for more GPUs than it has, where CUDA itself is not asked."""

from __future__ import annotations

from typing import Any

from memgauge import _core
from memgauge_startup.patching import replace


def _require(index: int) -> None:
    import torch

    if index >= torch.cuda.device_count() > 0:
        _core.stop_for_missing_gpu(index)


def watch_torch(torch: Any) -> None:
    def properties(original: Any, device: Any = None) -> Any:
        _require(torch.cuda._get_device_index(device, optional=True))
        return original(device)

    def validate(original: Any, location: Any, backend_name: str) -> Any:
        if backend_name == "cuda":
            _require(torch.device(location).index or 0)
        return original(location, backend_name)

    replace(torch.cuda, "get_device_properties", properties)
    replace(torch.serialization, "_validate_device", validate)


def watch_lightning(device_parser: Any) -> None:
    def sanitize(original: Any, gpus: list[int], *a: Any, **k: Any) -> Any:
        _require(max(gpus, default=0))
        return original(gpus, *a, **k)

    replace(device_parser, "_sanitize_gpu_ids", sanitize)
