"""What only Python knows about the process, noted for the recording."""

from __future__ import annotations

import os
import sys

from memgauge import _core

_library_folders: list[str] = []


def encodable(text: str) -> str:
    """File names and arguments may hold bytes that are not UTF-8."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def note(key: str, value: str, device: str = "") -> None:
    _core.set_fact(device, key, encodable(value))


def note_library(file: str | None) -> None:
    """Lines in this file's folder are not the user's."""
    if file:
        _library_folders.append(os.path.dirname(file))
        note("library_folders", "\n".join(_library_folders))


def program_name() -> str:
    """Never the arguments, which may hold secrets."""
    arguments = getattr(sys, "argv", None) or [""]
    if arguments[0] == "-m":
        return sys.orig_argv[-len(arguments)].removeprefix("-m")
    return "python" if arguments[0] in ("", "-", "-c") else os.path.basename(arguments[0])


def describe_exception(error: BaseException) -> list[tuple[str, str]]:
    facts = [("exception", encodable(type(error).__name__))]
    if _caused_by_device_oom(error):
        facts.append(("exception_is_oom", "1"))
    return facts


def _caused_by_device_oom(error: BaseException | None) -> bool:
    for _ in range(100):  # A chain can be circular.
        if error is None or isinstance(error, KeyboardInterrupt):
            break
        if any(kind.__name__ == "OutOfMemoryError" for kind in type(error).__mro__):
            return True
        message = error.args[0] if isinstance(error, RuntimeError) and error.args else None
        if isinstance(message, str) and (
            "error: out of memory" in message or "CUBLAS_STATUS_ALLOC_FAILED" in message
        ):
            return True
        error = error.__cause__ or error.__context__
    return False
