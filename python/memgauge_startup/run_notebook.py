"""Runs a notebook's cells in this process, as "Run All" would, and saves nothing.

A kernel would need sockets, which a dry run refuses, and its errors would not end the process.
"""

from __future__ import annotations

import atexit
import os
import re
import sys
from typing import Any

from memgauge_startup import NO_IPYTHON
from memgauge_startup.cell_names import cell_name
from memgauge_startup.notebook_file import Notebook, NotebookError, tags_of, text_of

# These only measure. Without them, the cell's lines are the notebook's own, which shrink can edit.
_MEASURING_MAGIC = re.compile(r"\A(\s*)(%%time\s*\n)(?!%%)")


class _Runner:
    """IPython's shell, without a history, a display or a handler for errors."""

    def __init__(self, path: str) -> None:
        from IPython.core.interactiveshell import InteractiveShell
        from traitlets.config import Config

        settings = {"HistoryManager": {"enabled": False}, "InteractiveShell": {"colors": "nocolor"}}
        self.shell: Any = InteractiveShell.instance(config=Config(settings))
        self._path = path
        self._number = 0
        self._error: BaseException | None = None
        self.shell.compile.get_code_name = lambda *_: self._code_name()
        self.shell.enable_gui = lambda *_, **__: None
        self.shell.ask_exit = sys.exit
        self.shell.showtraceback = self.shell.showsyntaxerror = self._keep_error
        self.shell.showindentationerror = self._keep_error
        self._nested = 0
        # It would free every variable before the recording ends.
        atexit.unregister(self.shell.atexit_operations)
        vars(sys).pop("ps1", None)

    def _code_name(self) -> str:
        self._nested += 1
        name = cell_name(self._number, self._path)
        return name if self._nested == 1 else f"<ipython-input-{self._number}-{self._nested}>"

    def _keep_error(self, error: Any = None, *_: Any, **__: Any) -> None:
        """Also of a cell that another runs, as `%%capture` does."""
        self._error = self._error or (error[1] if isinstance(error, tuple) else sys.exc_info()[1])

    def run(self, text: str) -> BaseException | None:
        self._number += 1
        self._nested = 0
        self.shell.run_cell(_MEASURING_MAGIC.sub(r"\1# \2", text), store_history=True)
        error, self._error = self._error, None
        return error


def _without_own_frames(error: BaseException) -> Any:
    entry = error.__traceback__
    while entry is not None and entry.tb_frame.f_globals.get("__name__", "").startswith(
        ("IPython.", "runpy", "memgauge")
    ):
        entry = entry.tb_next
    return entry


def main() -> None:
    import traceback
    import warnings

    del sys.argv[0]
    path = os.path.realpath(sys.argv[0])
    # As in Jupyter, a notebook's paths and imports start from its folder.
    os.chdir(os.path.dirname(os.path.abspath(sys.argv[0])))
    sys.path[0] = os.getcwd()
    os.environ.setdefault("MPLBACKEND", "agg")
    warnings.filterwarnings("ignore", "To exit: use 'exit'")
    warnings.filterwarnings("ignore", "FigureCanvasAgg is non-interactive")
    try:
        cells = [(text_of(cell), tags_of(cell)) for cell in Notebook(path).cells]
        runner = _Runner(path)
    except (NotebookError, ImportError) as problem:
        print(
            f"memgauge: {NO_IPYTHON if isinstance(problem, ImportError) else problem}",
            file=sys.stderr,
        )
        sys.exit(2)
    for text, tags in cells:
        if (error := runner.run(text)) is None:
            continue
        if isinstance(error, (SystemExit, KeyboardInterrupt)):
            raise error
        traceback.print_exception(type(error), error, _without_own_frames(error))
        sys.last_traceback = error.__traceback__  # A kernel would keep its memory too.
        if "raises-exception" not in tags:
            sys.last_value = error  # As Python leaves it after an error that nothing has caught.
            sys.exit(1)


if __name__ == "__main__":
    main()
