"""Records the workers of a Ray cluster, which `memgauge run` does not start."""

from __future__ import annotations

import os
from typing import Any

from memgauge import _core, _metadata, _recording

# Not MEMGAUGE_RUN itself: on another node the folder may have yet to be made.
_FOLDER_VARIABLE = "MEMGAUGE_RAY_FOLDER"


def runtime_env(folder: str | os.PathLike[str], *, max_size: int | str | None = None) -> Any:
    """For `ray.init(runtime_env=...)`. Each worker records in `folder` on its own node.

    Raises `memgauge.Error` if the folder cannot be written or holds another job.
    """
    variables = {} if max_size is None else _recording.size_setting(max_size)
    # The driver's own recording tells how the job ended.
    claimed = _core.record_in(os.path.expanduser(folder))
    _metadata.note("pool_role", "driver")
    return {
        "worker_process_setup_hook": f"{__name__}.start_worker",
        "env_vars": {**variables, _FOLDER_VARIABLE: os.fspath(claimed)},
    }


def start_worker() -> None:
    """The set-up hook. An exception here would fail the user's tasks, so it only warns."""
    folder = os.environ.get(_FOLDER_VARIABLE)
    if not folder or os.environ.get(_recording.FOLDER_VARIABLE) == folder:
        return
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError as error:
        _core.warn_once("ray", f"this worker is not recorded: {error!a}")
        return
    _metadata.note("pool_role", "worker")
    _recording.join(folder)
