"""`memgauge.record`."""

from __future__ import annotations

import os
import sys

from memgauge import _core, _counters, _frameworks, _metadata

FOLDER_VARIABLE = "MEMGAUGE_RUN"


def size_setting(max_size: int | str) -> dict[str, str]:
    """For the environment, where each process looks as it begins to record."""
    return {"MEMGAUGE_MAX_SIZE": str(_core.parse_max_size(_metadata.encodable(str(max_size))))}


def join(folder: str) -> None:
    """Records the rest of this process's life, and its children's, in a run that exists."""
    os.environ.setdefault(FOLDER_VARIABLE, folder)
    _core.join_recording(folder)
    _frameworks.name_stages()


class Recording:
    """The `with` block that `memgauge.record` gives."""

    def __init__(self, folder: str | os.PathLike[str] | None, max_size: int | str | None) -> None:
        self._settings = {} if max_size is None else size_setting(max_size)
        self._chooses_folder = folder is None
        self.folder = "" if folder is None else os.path.expanduser(folder)
        self._absolute = ""
        self._replaced: dict[str, str | None] = {}

    def __fspath__(self) -> str:
        return self._absolute or self.folder

    def __repr__(self) -> str:
        return f"<memgauge recording in {self.folder!r}>" if self.folder else "<memgauge recording>"

    def _start(self) -> os.PathLike[str]:
        in_notebook = getattr(sys.modules.get("memgauge._ipython"), "shell", None) is not None
        if self._chooses_folder:
            name = "notebook" if in_notebook else _metadata.program_name().removesuffix(".py")
            self.folder = os.fspath(_core.prepare_run_folder(None, _metadata.encodable(name), None))
            return _core.record_in_claimed(self.folder)
        if in_notebook:  # Its cells are run again and again.
            _core.set_aside_ended_run(self.folder)
        return _core.record_in(self.folder)

    def __enter__(self) -> Recording:
        _counters.refresh(reset_peaks=True, force=True)
        self._replaced = {name: os.environ.get(name) for name in (*self._settings, FOLDER_VARIABLE)}
        os.environ.update(self._settings)
        try:
            self._absolute = os.fspath(self._start())
        except BaseException:
            self._restore_environment()
            raise
        # Under `memgauge run`, spawned children stay with the run.
        os.environ.setdefault(FOLDER_VARIABLE, self._absolute)
        _frameworks.name_stages()
        return self

    def _restore_environment(self) -> None:
        for name, value in self._replaced.items():
            if value is None:
                os.environ.pop(name, None)
            elif name != FOLDER_VARIABLE:
                os.environ[name] = value

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._restore_environment()
        _counters.refresh(force=True)
        metadata = [("ended", "stopped")]
        if error is not None and not (isinstance(error, SystemExit) and not error.code):
            metadata += _metadata.describe_exception(error)
        _core.inspect_at_end(error)
        _core.stop_recording(self._absolute, metadata)


def record(
    folder: str | os.PathLike[str] | None = None, *, max_size: int | str | None = None
) -> Recording:
    """Record this process and the children it starts, for the length of a `with` block.

    Without a folder, it makes a new one under memgauge-runs/. `memgauge.load` takes the result.
    Entering raises `memgauge.Error` if the folder cannot be written or holds another job.
    """
    return Recording(folder, max_size)
