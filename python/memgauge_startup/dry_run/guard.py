"""Calls into the preloaded guard library."""

from __future__ import annotations

import contextlib
import ctypes
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_library = ctypes.CDLL(None)
_library.memgauge_guard_may_send_to.restype = ctypes.c_bool
_library.memgauge_guard_path_to_replace.restype = ctypes.c_bool


@contextlib.contextmanager
def real_files() -> Iterator[None]:
    """This thread's reads and writes go past the overlay."""
    _library.memgauge_guard_suspend(1)
    try:
        yield
    finally:
        _library.memgauge_guard_suspend(-1)


@contextlib.contextmanager
def overlaid_files() -> Iterator[None]:
    """Undoes every `real_files` that this thread is in."""
    depth = _library.memgauge_guard_suspend(0)
    _library.memgauge_guard_suspend(-depth)
    try:
        yield
    finally:
        _library.memgauge_guard_suspend(depth)


@contextlib.contextmanager
def open_network() -> Iterator[None]:
    """This thread may connect to any address."""
    _library.memgauge_guard_permit_connections(1)
    try:
        yield
    finally:
        _library.memgauge_guard_permit_connections(-1)


def may_send_to(host: str, port: int) -> bool:
    """True for the job's own servers, and for hosts that the user has allowed."""
    return bool(_library.memgauge_guard_may_send_to(os.fsencode(host), port))


def note_withheld(kind: str, target: str) -> None:
    _library.memgauge_guard_note_withheld(os.fsencode(kind), os.fsencode(target))


def path_in_overlay(path: str | os.PathLike[str]) -> str | os.PathLike[str]:
    """Where to write `path`, for code that the guard cannot see."""
    real = ctypes.create_string_buffer(4096)
    if _library.memgauge_guard_path_to_replace(os.fsencode(path), real, ctypes.c_size_t(len(real))):
        return os.fsdecode(real.value)
    return path
