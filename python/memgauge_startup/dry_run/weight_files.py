"""Tells the operator layer which host memory is a checkpoint, and where that has holes."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from memgauge_startup.patching import replace


def _holes_in(path: Any) -> list[tuple[int, int]]:
    holes, end, size = [], 0, os.path.getsize(path)
    with open(path, "rb", buffering=0) as file:
        while end < size and (start := file.seek(end, os.SEEK_HOLE)) < size:
            try:
                end = file.seek(start, os.SEEK_DATA)
            except OSError:  # No data follows.
                end = size
            holes.append((start, end - start))
    return holes


def watch_mapping(torch: Any, add_file: Callable[[Any, list[tuple[int, int]]], None]) -> None:
    def from_file(original: Any, filename: Any, *a: Any, **k: Any) -> Any:
        storage = original(filename, *a, **k)
        if os.fsdecode(filename).endswith((".safetensors", ".bin")) and storage.nbytes():
            add_file(storage, _holes_in(filename))
        return storage

    replace(torch.UntypedStorage, "from_file", from_file)
    torch.UntypedStorage.from_file = staticmethod(torch.UntypedStorage.from_file)


class _OnDevice:
    """A safetensors file, or a slice in one, whose tensors are moved as they are taken."""

    def __init__(self, source: Any, device: Any) -> None:
        self._source, self._device = source, device

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)

    def __enter__(self) -> _OnDevice:
        return self

    def __exit__(self, *error: Any) -> None:
        self._source.__exit__(*error)

    def __getitem__(self, index: Any) -> Any:
        return self._source[index].to(self._device)

    def get_slice(self, name: str) -> _OnDevice:
        return _OnDevice(self._source.get_slice(name), self._device)

    def get_tensor(self, name: str) -> Any:
        return self._source.get_tensor(name).to(self._device)

    def get_tensors(self) -> dict[str, Any]:
        return {name: self.get_tensor(name) for name in self._source.offset_keys()}


def map_hollow_files(safetensors: Any) -> None:
    """For a GPU it copies the bytes itself, and a hole's zeros would pass for real weights."""
    original = safetensors.safe_open

    def open_file(filename: Any, framework: str, device: Any = "cpu", **k: Any) -> Any:
        is_copied = device not in (None, "cpu") or k.get("backend") == "pread"
        is_hollow = os.path.isfile(filename) and _holes_in(filename)
        if framework in ("pt", "torch", "pytorch") and is_copied and is_hollow:
            return _OnDevice(original(filename, framework, "cpu"), device)
        return original(filename, framework, device, **k)

    class Opener(type):
        """Keeps `safe_open` a class, for annotations and `isinstance`."""

        __call__ = staticmethod(open_file)

        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, (original, _OnDevice))

    safetensors.safe_open = Opener("safe_open", (), {})
