"""The file in which the survey leaves its facts, one JSON object on each line."""

from __future__ import annotations

import collections
import contextlib
import json
import os
import sys
from collections.abc import Callable
from typing import Any

from memgauge_startup.patching import replace

_MOST_LOOKS = 50

_looks = collections.Counter[str]()
_written: set[str] = set()


def note(kind: str, **facts: Any) -> None:
    line = json.dumps({"kind": kind, **facts}, default=str)
    if line not in _written:
        _written.add(line)
        with open(os.environ["MEMGAUGE_RUN"] + ".survey", "a") as file:
            file.write(line + "\n")


def looks_of(observer: Callable[..., None]) -> int:
    """Those past the limit count too."""
    return _looks[observer.__name__]


def look(observer: Callable[..., None], *a: Any, **k: Any) -> None:
    """A job repeats itself, so only the first calls are looked at. Nothing is raised into it."""
    _looks[observer.__name__] += 1
    if looks_of(observer) <= _MOST_LOOKS:
        try:
            observer(*a, **k)
        except Exception as error:
            with contextlib.suppress(OSError):
                note("error", name=type(error).__name__)


def is_compiling() -> bool:
    """The compiler would break its graph at an observer."""
    return bool(sys.modules["torch"].compiler.is_compiling())


def before(owner: Any, name: str, observer: Callable[..., None]) -> None:
    def call(original: Any, *a: Any, **k: Any) -> Any:
        if not is_compiling():
            look(observer, *a, **k)
        return original(*a, **k)

    replace(owner, name, call)


def after(owner: Any, name: str, observer: Callable[..., None]) -> None:
    """`observer` gets the result before the arguments."""

    def call(original: Any, *a: Any, **k: Any) -> Any:
        result = original(*a, **k)
        look(observer, result, *a, **k)
        return result

    replace(owner, name, call)
