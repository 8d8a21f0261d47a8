"""What importing memgauge sets in motion."""

from __future__ import annotations

import atexit
import os
import sys

from memgauge import _core, _counters, _metadata, _recording, _release, _torch
from memgauge_startup.imports import when_imported

_has_started = False


def start() -> None:
    global _has_started  # noqa: PLW0603
    if _has_started:  # `%reload_ext` imports the package again.
        return
    _has_started = True
    _metadata.note("program", _metadata.program_name())
    _core.note_code_folders()
    if "--multiprocessing-fork" in getattr(sys, "argv", ()):
        _metadata.note("spawned", "1")
    if (getattr(sys, "argv", None) or [""])[0].endswith("ray/_private/workers/default_worker.py"):
        _metadata.note("pool_role", "worker")
    if not _core.has_stacks:
        _metadata.note("notice.stacks", f"lines are unknown on Python {sys.version.split()[0]}")
    if "torch" in sys.modules:
        reason = "CPU tensors made before memgauge was imported are not counted"
        _metadata.note("estimate.allocated", reason, "cpu")
    when_imported("torch", _torch.attach)
    when_imported("IPython.core.interactiveshell", _attach_to_ipython)
    atexit.register(_at_exit)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_in_forked_child)
    if folder := os.environ.get(_recording.FOLDER_VARIABLE):
        _recording.join(folder)


def _attach_to_ipython(module: object) -> None:
    from memgauge import _ipython

    _ipython.attach(module)


def _in_forked_child() -> None:
    # `subprocess` forks only to run `preexec_fn` and exec.
    if sys._getframe().f_back and sys._getframe(1).f_globals.get("__name__") != "subprocess":
        _core.start_monitor()


def _at_exit() -> None:
    _counters.stop_sampling()
    _counters.refresh(force=True)
    _release.note_summary()
    error = getattr(sys, "last_value", None)
    if isinstance(error, BaseException) and not hasattr(sys, "ps1"):
        for key, value in _metadata.describe_exception(error):
            _metadata.note(key, value)
    _core.inspect_at_end(error)
    _core.interpreter_is_exiting()
