"""`%load_ext memgauge`: verdicts under tracebacks, `%%memgauge` and `%memgauge`."""

from __future__ import annotations

import atexit
import contextlib
import glob
import os
import shutil
import sys
import tempfile
from typing import Any

from memgauge import _core, _frameworks, _ipython, _metadata, _recording, _tensors
from memgauge._report import Report
from memgauge._report import load as load_report
from memgauge.render import displays

try:
    from IPython.core.error import UsageError
    from IPython.display import display
except ImportError:
    raise _core.Error("the notebook extension needs IPython: pip install ipython") from None

_FOLDER_PREFIX = "memgauge-kernel-"
_MEMORY_ERRORS = {f"exception_{each}" for each in ("is_oom", "may_be_oom", "is_host_oom", "is_shm")}
_MAGIC = "%%memgauge"

_extension: _Extension | None = None


def load(shell: Any) -> None:
    global _extension  # noqa: PLW0603
    if _extension is None:
        _explain_killed_kernels()
        _extension = _Extension(shell)
        # It is too late for a verdict, but not to see what holds the memory.
        if type(getattr(sys, "last_value", None)).__name__ == "OutOfMemoryError":
            display(displays.tensors_display(_tensors.tensors()))


def unload() -> None:
    global _extension  # noqa: PLW0603
    if _extension is not None:
        _extension.close()
    _extension = None


def _explain_killed_kernels() -> None:
    """A kernel that ends in order deletes its recording."""
    for folder in glob.glob(os.path.join(glob.escape(tempfile.gettempdir()), f"{_FOLDER_PREFIX}*")):
        with contextlib.suppress(_core.Error, OSError):
            report = Report(_core.Follower(os.path.join(folder, "notebook"), False).look())
            if report.outcome == "running":
                continue
            if any(
                each.kind == "host_limit" and each.severity == "error" for each in report.findings
            ):
                print("memgauge: an earlier kernel was killed for lack of memory")
                display(displays.report_display(report))
            shutil.rmtree(folder)


def _asks_to_be_measured(lines: list[str]) -> bool:
    return bool(lines) and lines[0].partition("#")[0].strip() == _MAGIC


def _comment_out_magic(lines: list[str]) -> list[str]:
    """The cell then runs as any other does, with its line numbers, its output and its errors."""
    if not _asks_to_be_measured(lines):
        return lines
    has_another_magic = "".join(lines[1:2]).startswith("%%")
    return lines[1:] if has_another_magic else [f"# {_MAGIC}\n", *lines[1:]]


class _Extension:
    """Records the kernel in a temporary folder for as long as it is loaded."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._pid = os.getpid()
        self._folder = tempfile.mkdtemp(prefix=_FOLDER_PREFIX)
        # Not `record`, which would take in every program that a cell starts.
        self._run = _core.record_in(os.path.join(self._folder, "notebook"))
        self._cell: _recording.Recording | None = None
        _frameworks.name_stages()
        shell.input_transformers_cleanup.append(_comment_out_magic)
        shell.register_magic_function(self.memgauge, "line_cell")
        _ipython.before_cell.append(self._before)
        _ipython.after_cell.append(self._after)
        atexit.register(self._delete_recordings)

    def close(self) -> None:
        _ipython.before_cell.remove(self._before)
        _ipython.after_cell.remove(self._after)
        self._shell.input_transformers_cleanup.remove(_comment_out_magic)
        for magics in self._shell.magics_manager.magics.values():
            magics.pop("memgauge", None)
        if self._cell is not None:
            self._cell.__exit__(None, None, None)
        self._delete_recordings()

    def _delete_recordings(self) -> None:
        if os.getpid() == self._pid:
            _core.stop_recording(self._run, [("ended", "stopped")])
            shutil.rmtree(self._folder, ignore_errors=True)

    def memgauge(self, line: str, cell: str | None = None) -> None:
        """Where the memory goes.

        %memgauge     what each cell left behind, and what holds the memory now
        %%memgauge    as a cell's first line: measure that cell
        """
        if line.partition("#")[0].strip():
            name = "%memgauge" if cell is None else _MAGIC
            raise UsageError(
                f"{name} takes no arguments; to measure a cell, make {_MAGIC} its first line"
            )
        if cell is not None:  # Called by name, as in a notebook that was exported as a script.
            self._before(_MAGIC)
            self._shell.run_cell(cell)
            return
        *gpus, cpu = (_tensors.tensors(device) for device in _tensors.used_devices())
        has_much = sum(each["bytes"] for each in cpu) >= (16 << 20 if gpus else 1)
        try:
            report = Report(_core.load_as_if_ended(self._run, [("ended", "stopped")]))
        except _core.Error as error:
            raise UsageError(f"cannot read the kernel's recording: {error}") from None
        display(displays.notebook_display(report, [*gpus, cpu] if has_much else gpus))

    def _before(self, text: str) -> None:
        if self._cell is None and _asks_to_be_measured(text.lstrip().splitlines()):
            self._cell = _recording.record(tempfile.mkdtemp(dir=self._folder)).__enter__()

    def _after(self, error: BaseException | None) -> None:
        cell, self._cell = self._cell, None
        try:
            if cell is not None:
                cell.__exit__(None, error, None)
            has_verdict = error is not None and self._show_verdict(error)
            if cell is not None:
                display(displays.cell_display(load_report(cell), with_verdict=not has_verdict))
        except _core.Error as failure:
            print(f"memgauge: no report for this cell: {failure}", file=sys.stderr)
        finally:
            if cell is not None:
                shutil.rmtree(cell, ignore_errors=True)

    def _show_verdict(self, error: BaseException) -> bool:
        ending = _metadata.describe_exception(error)
        if _MEMORY_ERRORS.isdisjoint(dict(ending)):
            return False
        report = Report(_core.load_as_if_ended(self._run, ending))
        on_gpu = report.outcome == "device_oom"
        # Any other would be the verdict of an earlier cell.
        verdicts = (each for each in report.findings if on_gpu or each.kind == "host_limit")
        verdict = next(verdicts, None)
        if verdict is None or verdict.severity != "error":
            return False
        live = _tensors.tensors(verdict.device) if ":" in verdict.device else None
        display(displays.verdict_display(report, verdict, live))
        return True
