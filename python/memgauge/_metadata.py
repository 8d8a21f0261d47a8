"""What only Python knows about the process, noted for the recording."""

from __future__ import annotations

import os
import sys
import time

from memgauge import _core
from memgauge_startup import NOTEBOOK_RUNNER

NO_CUDA_BUILD = (
    "this PyTorch is not a CUDA build; the one from PyPI is, and needs no GPU: "
    "`pip install --force-reinstall torch`"
)
_MOST_LINES = 100


def encodable(text: str) -> str:
    """File names and arguments may hold bytes that are not UTF-8."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def note(key: str, value: str, device: str = "") -> None:
    _core.set_metadata(device, key, encodable(value))


def note_gap(topic: str, why: str) -> None:
    """Something goes unmeasured, so the report is incomplete. An empty `why` takes it back."""
    note(f"unmeasured.{topic}", why)


def program_name() -> str:
    """Never the arguments, which may hold secrets."""
    arguments = getattr(sys, "argv", None) or [""]
    if arguments[0] == "-m":
        module = sys.orig_argv[-len(arguments)].removeprefix("-m")
        return os.path.basename(arguments[1]) if module == NOTEBOOK_RUNNER else module
    return "python" if arguments[0] in ("", "-", "-c") else os.path.basename(arguments[0])


def describe_exception(error: BaseException) -> list[tuple[str, str]]:
    """Never its message, which may hold secrets."""
    metadata = [("exception", encodable(type(error).__name__))]
    metadata += _core.metadata_of_error([_text_of(cause) for cause in _causes(error)])
    metadata.append(("exception_time", str(time.time_ns() // 1000)))
    if type(error).__name__ == "ChildFailedError":  # torchrun's own.
        codes = {rank: each.exitcode for rank, each in vars(error).get("failures", {}).items()}
        killed = [f"{rank} {-code}" for rank, code in codes.items() if code < 0]
        metadata.append(("killed_ranks", "\n".join(killed)))
    lines, entry = [], error.__traceback__
    while entry is not None:
        file = encodable(entry.tb_frame.f_code.co_filename)
        lines.append(f"{entry.tb_lineno} {file}")
        _core.record_cell_line(file, max(entry.tb_lineno or 0, 0))
        entry = entry.tb_next
    metadata.append(("exception_lines", "\n".join(reversed(lines[-_MOST_LINES:]))))
    return metadata


def _causes(error: BaseException) -> list[BaseException]:
    causes = [error]
    for each in causes:
        # A chain can be circular.
        if isinstance(each, KeyboardInterrupt) or len(causes) > 100:
            break
        if (cause := each.__cause__ or each.__context__) is not None:
            causes.append(cause)
        if type(each).__name__ == "ExceptionGroup":
            causes += getattr(each, "exceptions", ())
    return causes


def _text_of(error: BaseException) -> tuple[list[str], str]:
    """Not `str(error)`, which may run the program's code."""
    types = [encodable(f"{kind.__module__}.{kind.__name__}") for kind in type(error).__mro__]
    return types, encodable("\n".join(part for part in error.args if isinstance(part, str)))
