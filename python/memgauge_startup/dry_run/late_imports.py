"""Lets the fork server import what the first trial imported after it had read its arguments."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import os
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from memgauge_startup.patching import replace


def _list_path() -> str:
    return os.path.join(os.environ["MEMGAUGE_GUARD"], "late_imports")


def _is_installed(path: str | None) -> bool:
    return path is not None and ("site-packages" in path or "dist-packages" in path)


def _callers() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        yield frame
        frame = frame.f_back


class _Recorder:
    """A finder that finds nothing, and lists the imports that no other import has caused."""

    def __init__(self) -> None:
        self._path = _list_path()
        self._search_path = list(sys.path)
        self.is_on = True

    def find_spec(self, name: str, *_: Any, **__: Any) -> None:
        names = [frame.f_code.co_name for frame in _callers()]
        is_direct = "_find_and_load" in names and "exec_module" not in names
        self.is_on = self.is_on and sys.path[: len(self._search_path)] == self._search_path
        if self.is_on and is_direct:
            with contextlib.suppress(OSError), open(self._path, "a") as file:
                file.write(f"{name}\n")


def record() -> None:
    """The list ends where the user's code sets a variable, which a later import might read."""

    def putenv(original: Any, *a: Any) -> None:
        files = (frame.f_code.co_filename for frame in _callers())
        plumbing = ("<frozen", os.path.dirname(__file__), os.__file__)
        if not _is_installed(next((f for f in files if not f.startswith(plumbing)), None)):
            recorder.is_on = False
        original(*a)

    recorder = _Recorder()
    sys.meta_path.insert(0, recorder)
    replace(os, "putenv", putenv)


def repeat() -> None:
    """Not the user's own modules, which may do anything as they are imported."""
    names = []
    with contextlib.suppress(OSError), open(_list_path()) as file:
        names = file.read().split()
    for name in names:
        with contextlib.suppress(Exception):
            package = importlib.util.find_spec(name.partition(".")[0])
            if package is not None and _is_installed(package.origin):
                importlib.import_module(name)
