"""`memgauge.record`."""

from __future__ import annotations

import os

from memgauge import _core, _counters, _facts, _frameworks

FOLDER_VARIABLE = "MEMGAUGE_RUN"


class Recording:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = os.path.expanduser(folder)
        self._absolute = ""
        self._follows_children = False

    def __fspath__(self) -> str:
        return self._absolute or self.folder

    def __enter__(self) -> Recording:
        _counters.refresh(reset_peaks=True, force=True)
        self._absolute = os.fspath(_core.record_in(self.folder))
        # Under `memgauge run`, spawned children stay with the run.
        self._follows_children = FOLDER_VARIABLE not in os.environ
        os.environ.setdefault(FOLDER_VARIABLE, self._absolute)
        _frameworks.name_stages()
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if self._follows_children:
            os.environ.pop(FOLDER_VARIABLE, None)
        _counters.refresh(force=True)
        facts = [("ended", "stopped")]
        if error is not None and not (isinstance(error, SystemExit) and not error.code):
            facts += _facts.describe_exception(error)
        _core.look_last(error)
        _core.stop_recording(self._absolute, facts)


def record(folder: str | os.PathLike[str]) -> Recording:
    """Record this process and the children it starts, for the length of a `with` block.

    Entering raises `memgauge.Error` if the folder cannot be written or holds another job.
    """
    return Recording(folder)
