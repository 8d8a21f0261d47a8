"""Lists the packages that a trial imports, so that a fork server can import them ahead."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import itertools
import json
import os
import sys
from types import CodeType
from typing import Any

from memgauge_startup.dry_run.user_frames import callers
from memgauge_startup.patching import replace


def _is_installed(path: str | None) -> bool:
    return path is not None and ("site-packages" in path or "dist-packages" in path)


def _is_inside_package_import(codes: list[CodeType]) -> bool:
    return any(
        code.co_name == "<module>"
        and _is_installed(code.co_filename)
        and caller.co_name == "_call_with_frames_removed"
        for code, caller in itertools.pairwise(codes)
    )


class _Recorder:
    """A finder that finds nothing, and lists the imports that no package's import has caused."""

    def __init__(self, path: str, *, ends_at_variables: bool) -> None:
        self._path = path
        self._ends_at_variables = ends_at_variables
        self._pid = os.getpid()
        # What the user's code has set, which an import might read.
        self.variables: dict[str, str] = {}

    def find_spec(self, name: str, *_: Any, **__: Any) -> None:
        codes = [frame.f_code for frame in callers()]
        if (
            os.getpid() != self._pid
            or (self.variables and self._ends_at_variables)
            or not any(code.co_name == "_find_and_load" for code in codes)
            or _is_inside_package_import(codes)
        ):
            return
        with contextlib.suppress(OSError, TypeError), open(self._path, "a") as file:
            file.write(json.dumps([name, sys.path, self.variables]) + "\n")


def record(path: str, *, ends_at_variables: bool) -> None:
    """The list must end at a variable that the user's code sets, if later trials may differ."""

    def putenv(original: Any, name: bytes, value: bytes) -> None:
        files = (frame.f_code.co_filename for frame in callers())
        plumbing = ("<frozen", os.path.dirname(os.path.dirname(__file__)), os.__file__)
        if not _is_installed(next((f for f in files if not f.startswith(plumbing)), None)):
            recorder.variables[os.fsdecode(name)] = os.fsdecode(value)
        original(name, value)

    recorder = _Recorder(path, ends_at_variables=ends_at_variables)
    sys.meta_path.insert(0, recorder)
    replace(os, "putenv", putenv)


def repeat(path: str) -> None:
    """Not the user's own modules, which may do anything as they are imported."""
    lines = []
    with contextlib.suppress(OSError), open(path) as file:
        lines = file.readlines()
    own_path, own_variables = list(sys.path), dict(os.environ)
    users_path, users_variables = set[str](), set[str]()
    for line in lines:
        with contextlib.suppress(Exception):
            name, search_path, variables = json.loads(line)
            users_path |= set(search_path) - set(sys.path)
            sys.path[:] = search_path + [each for each in sys.path if each not in search_path]
            users_variables |= variables.keys()
            os.environ.update(variables)
            package = importlib.util.find_spec(name.partition(".")[0])
            if package is not None and _is_installed(package.origin):
                importlib.import_module(name)
    # The program will set these again itself.
    sys.path[:] = own_path + [each for each in sys.path if each not in {*own_path, *users_path}]
    for name in users_variables:
        del os.environ[name]
        if name in own_variables:
            os.environ[name] = own_variables[name]
