"""Tells the core of IPython's cells, in any process that has imported both."""

from __future__ import annotations

import linecache
import os
import re
import sys
from collections.abc import Callable
from typing import Any

from memgauge import _core, _counters, _metadata
from memgauge.render.statements import quotes_of
from memgauge_startup.cell_names import cell_name, split_cell_name
from memgauge_startup.notebook_file import split_blank_start
from memgauge_startup.patching import replace

shell: Any = None
# For the extension. The first get a cell's text, and the others its exception or None.
before_cell: list[Callable[[str], None]] = []
after_cell: list[Callable[[BaseException | None], None]] = []


def attach(module: Any) -> None:
    """`module` is IPython.core.interactiveshell."""

    def create(original: Callable[..., None], new_shell: Any, *a: Any, **k: Any) -> None:
        original(new_shell, *a, **k)
        _guarded(_CellWatcher)(new_shell)

    replace(module.InteractiveShell, "__init__", create)
    if module.InteractiveShell.initialized():
        _CellWatcher(module.InteractiveShell.instance())


def _guarded(function: Callable[..., object]) -> Callable[..., None]:
    def call(*arguments: Any) -> None:
        try:
            function(*arguments)
        except Exception as error:
            _core.warn_once("notebook", f"could not follow a cell; the program goes on: {error!a}")

    return call


def _is_inside_cell() -> bool:
    """As when `%%capture` runs the rest of its cell as one of its own."""
    frame = sys._getframe().f_back
    while frame is not None and frame.f_code is not type(shell).run_code.__code__:
        frame = frame.f_back
    return frame is not None


def _add_cell(file: str, name: str, text: str) -> None:
    code = split_blank_start(_metadata.encodable(text))[1]
    _core.add_cell(_metadata.encodable(file), _metadata.encodable(name), code, quotes_of(code))


class _CellWatcher:
    """Follows one shell."""

    def __init__(self, watched: Any) -> None:
        global shell  # noqa: PLW0603
        shell = watched
        self._name = ""
        self._is_starting = False
        self._inner_error: BaseException | None = None
        _core.watch_shell(shell)
        self._add_earlier_cells()
        replace(shell.compile, "cache", self._compile)
        shell.events.register("pre_run_cell", _guarded(self._before))
        shell.events.register("post_run_cell", _guarded(self._after))
        if shell.has_trait("kernel"):
            notebook = os.path.basename(os.environ.get("JPY_SESSION_NAME", ""))
            _metadata.note("program", notebook if notebook.endswith(".ipynb") else "notebook")
            shell.observe(_guarded(self._shut_down), "exit_now")

    def _add_earlier_cells(self) -> None:
        numbers = dict(getattr(shell.compile, "_filename_map", {}))
        for file in list(linecache.cache):
            if numbered := re.match(r"<ipython-input-(\d+)-", file):
                numbers[file] = int(numbered[1])
        for file, number in numbers.items():
            name = file if split_cell_name(file) else cell_name(number)
            _add_cell(file, name, "".join(linecache.getlines(file)))

    def _before(self, info: Any) -> None:
        if not _is_inside_cell():
            self._is_starting = True
            for listener in before_cell:
                listener(info.raw_cell)

    def _compile(
        self, original: Callable[..., str], code: str, number: int = 0, raw_code: str | None = None
    ) -> str:
        file = original(code, number, raw_code)
        _guarded(self._begin)(file, number, raw_code or code)
        return file

    def _begin(self, file: str, number: int, text: str) -> None:
        if self._is_starting:
            self._is_starting = False
            self._name = file if split_cell_name(file) else cell_name(number)
            _counters.stage_begins(reset_peaks=False)
            _core.begin_cell(_metadata.encodable(self._name))
        if self._name:
            _add_cell(file, self._name, text)

    def _after(self, result: Any) -> None:
        error = getattr(result, "error_in_exec", None) or self._inner_error
        # `%%capture` shows the error of its cell, and does not pass it on.
        self._inner_error = error if _is_inside_cell() else None
        if _is_inside_cell():
            return
        has_begun, self._name, self._is_starting = bool(self._name), "", False
        if has_begun:
            _counters.refresh(force=True)
            ending = {} if error is None else dict(_metadata.describe_exception(error))
            _core.end_cell(error, "exception_is_oom" in ending)
            _counters.stage_ended()
        for listener in after_cell:
            listener(error)

    def _shut_down(self, change: Any) -> None:
        """Jupyter may kill a kernel that is slow to leave, so its ending is written at once."""
        if change["new"] and not getattr(shell, "keepkernel_on_exit", False):
            _metadata.note("ended", "shutdown")
            _core.freeze_recordings()
