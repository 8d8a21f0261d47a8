"""Puts a function of ours around one of a library's."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def replace(owner: Any, name: str, replacement: Callable[..., Any]) -> None:
    """`replacement` gets the original before its arguments."""
    import functools

    original = getattr(owner, name, None)
    if original is not None:
        wrapper = functools.wraps(original)(lambda *a, **k: replacement(original, *a, **k))
        setattr(owner, name, wrapper)
