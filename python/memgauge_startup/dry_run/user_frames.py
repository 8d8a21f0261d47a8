"""Where the user's code is at this moment, and what it calls an object."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import os
import sys
import types
from collections.abc import Iterator, Sequence
from typing import Any

from memgauge_startup.cell_names import split_cell_name

_PLUMBING = ("torch", "memgauge_startup")
_NOT_HOLDERS = (type, types.ModuleType, types.FunctionType)


def callers() -> Iterator[types.FrameType]:
    """From the inside out."""
    frame: types.FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


@functools.cache
def _is_users_file(file: str) -> bool:
    from memgauge import _core

    cell = split_cell_name(file)
    return os.path.isfile(cell[0] if cell else file) and _core.is_users_file(file)


def is_users(frame: types.FrameType) -> bool:
    return _is_users_file(frame.f_code.co_filename)


def package_of(frame: types.FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def place_of(frame: types.FrameType) -> list[Any]:
    """The file, the line, and where the running call ends, which Python 3.10 does not say."""
    file = os.path.realpath(frame.f_code.co_filename)
    if not hasattr(frame.f_code, "co_positions"):
        return [file, frame.f_lineno, None]
    positions = itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None)
    _, end_line, _, end_column = next(positions)
    return [file, frame.f_lineno, None if end_column is None else [end_line, end_column]]


def user_frames() -> list[types.FrameType]:
    """From the outside in."""
    return [frame for frame in callers() if is_users(frame)][::-1]


def direct_caller() -> list[Any] | None:
    """The user's place, if no library but PyTorch lies between it and us."""
    frame = next((each for each in callers() if package_of(each) not in _PLUMBING), None)
    return place_of(frame) if frame is not None and is_users(frame) else None


def variables_of(frame: types.FrameType) -> dict[str, Any]:
    variables = dict(frame.f_locals)
    # Reading them has left a copy in the frame, which would keep its tensors alive.
    if sys.version_info < (3, 13) and frame.f_code.co_flags & inspect.CO_OPTIMIZED:
        frame.f_locals.clear()
    return variables


def attribute_path(dotted: str) -> str:
    """`layers.0.mlp` as it is written after a model's name: `.layers[0].mlp`."""
    parts = [part for part in dotted.split(".") if part not in ("", "_orig_mod")]
    return "".join(
        f"[{part}]" if part.isdigit() else f".{part}" if part.isidentifier() else f"[{part!r}]"
        for part in parts
    )


def _held_by(name: str, value: Any) -> Iterator[tuple[int, str, Any]]:
    """With a rank: another object's attribute may have been set only during the running call."""
    yield 0, name, value
    if not issubclass(type(value), (*_NOT_HOLDERS, sys.modules["torch"].nn.Module)):
        with contextlib.suppress(AttributeError):
            for attribute, inner in list(object.__getattribute__(value, "__dict__").items()):
                yield 1 if name == "self" else 2, f"{name}.{attribute}", inner


def _is_cell_output(frame: types.FrameType, variable: str) -> bool:
    """IPython's `_` and `_7`, which mean something else when cells run in another order."""
    return variable[:1] == "_" and not variable.strip("_0123456789") and "_oh" in frame.f_globals


def reachable(frame: types.FrameType) -> Iterator[tuple[int, str, Any]]:
    """The frame's variables, their attributes and their submodules, each with its expression."""
    module_type = sys.modules["torch"].nn.Module
    for variable, holder in variables_of(frame).items():
        if _is_cell_output(frame, variable):
            continue
        for rank, name, value in _held_by(variable, holder) if variable.isidentifier() else ():
            if issubclass(type(value), module_type):
                for path, module in value.named_modules():
                    yield rank, name + attribute_path(path), module
            else:
                yield rank, name, value


def locate(objects: Sequence[Any]) -> dict[str, Any] | None:
    """The outermost place from which the user's code can name all of them, and those names."""
    wanted = {id(each) for each in objects}
    choices = []
    for depth, frame in enumerate(user_frames()):
        found: dict[int, tuple[int, int, str]] = {}
        for rank, name, value in reachable(frame):
            if id(value) in wanted:
                entry = (rank, len(name), name)
                found[id(value)] = min(entry, found.get(id(value), entry))
        if len(found) == len(wanted):
            names = [found[id(each)][2] for each in objects]
            choices.append((max(found.values())[0], depth, place_of(frame), names))
    if not choices:
        return None
    _, _, place, names = min(choices)
    return {"place": place, "names": names}
