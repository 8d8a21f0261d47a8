"""Sets up the guard, which keeps a dry run from changing files and services."""

from __future__ import annotations

import collections
import contextlib
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from memgauge import _core
from memgauge.cli import program, virtual
from memgauge_startup import NOTEBOOK_REFUSAL

# How often a kind of thing, such as "POST", was withheld: by that kind, its target and the program.
Withheld = collections.Counter[tuple[str, ...]]

_LIBRARY = "libmemgauge_file_guard.so"
_EDITORS = re.compile(
    r"(^|[/ ])(jupyter[- ]?(lab|notebook|server|nbclassic)|marimo edit|code-server)( |$)"
)
# Their clients would otherwise wait for answers that they understand, or send from native code.
_CLIENT_SETTINGS = {
    "WANDB_MODE": "disabled",
    "WANDB_ERROR_REPORTING": "false",
    "SWANLAB_MODE": "disabled",
    "NEPTUNE_MODE": "debug",
    "COMET_START_ONLINE": "0",
    "COMET_MODE": "disabled",
    "CLEARML_OFFLINE_MODE": "1",
    "MLFLOW_ALLOW_FILE_STORE": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_XET": "1",
    "HF_HUB_ENABLE_HF_TRANSFER": "0",
}


def refuse_if_unsafe(arguments: Sequence[str]) -> None:
    import ctypes

    if _EDITORS.search(" ".join(arguments[:4])):
        raise _core.Error(NOTEBOOK_REFUSAL)
    if _core.is_portable:
        return
    bypasses = ctypes.CDLL(f"{virtual.LIBRARY_FOLDER}/{_LIBRARY}").memgauge_guard_is_bypassed_by
    bypasses.restype = ctypes.c_bool
    if bypasses(os.fsencode(shutil.which(arguments[0]) or arguments[0])):
        raise _core.Error(
            f"{arguments[0]!r} is linked statically, written in Go or privileged, so its writes "
            "cannot be discarded. Name the Python that it would start, as in: "
            ".venv/bin/python train.py"
        )


def _download_caches() -> list[str]:
    setting = os.environ.get
    cache = setting("XDG_CACHE_HOME") or "~/.cache"
    hub_home = setting("HF_HOME") or f"{cache}/huggingface"
    folders = [
        setting("HF_HUB_CACHE") or setting("HUGGINGFACE_HUB_CACHE") or f"{hub_home}/hub",
        (setting("TORCH_HOME") or f"{cache}/torch") + "/hub",
    ]
    resolved = [Path(folder).expanduser().resolve() for folder in folders]
    # A cache that is set to the project's own folder must not fill it with downloads.
    return [str(folder) for folder in resolved if not Path.cwd().is_relative_to(folder)]


def _guarded_environment(
    unguarded: dict[str, str], scratch: str, allowed_hosts: Sequence[str]
) -> dict[str, str]:
    environment = {
        **unguarded,
        **_CLIENT_SETTINGS,
        "MEMGAUGE_GUARD": scratch,
        "MEMGAUGE_GUARD_ALLOW": "\n".join(allowed_hosts),
        "MEMGAUGE_GUARD_CACHES": "\n".join(_download_caches()),
    }
    # A server may still be read from. A database could not be opened at all.
    if not environment.get("MLFLOW_TRACKING_URI", "").startswith(("http", "databricks")):
        environment["MLFLOW_TRACKING_URI"] = "file:mlruns"
    ours: dict[str, str] = {}
    virtual.add_search_paths(ours)
    for each in (environment, ours):
        program.preload(each, virtual.LIBRARY_FOLDER, _LIBRARY)
    # The guard puts these back when the program starts a child without them.
    return environment | {f"MEMGAUGE_GUARD_KEEP_{name}": value for name, value in ours.items()}


def replace_files(scratch: str, files: Mapping[str, bytes]) -> None:
    """Inside `guarded`: the program reads these bytes in place of the files at these real paths."""
    for path, content in files.items():
        copy = Path(f"{scratch}/files{path}")
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(content)
        shutil.copymode(path, copy)


@contextlib.contextmanager
def guarded(
    environment: dict[str, str], scratch: str, allowed_hosts: Sequence[str], withheld: Withheld
) -> Iterator[dict[str, str]]:
    """An environment whose writes last until the block ends, when `withheld` is filled in.
    `scratch` stays writable."""
    if "MEMGAUGE_GUARD" in os.environ:
        yield environment
        return
    overlay, state = Path(scratch, "files"), Path(scratch, "state")
    overlay.mkdir()
    state.mkdir()
    (state / "withheld").touch()
    (state / "copies").write_bytes(bytes(4))
    try:
        yield _guarded_environment(environment, scratch, allowed_hosts)
    finally:
        # The program may have emptied the temporary folder.
        with contextlib.suppress(OSError), open(state / "withheld", errors="replace") as lines:
            entries = (tuple(line.rstrip("\n").split("\t")) for line in lines)
            withheld.update(entry for entry in entries if len(entry) == 3)
        for folder in (overlay, state):
            shutil.rmtree(folder, ignore_errors=True)
