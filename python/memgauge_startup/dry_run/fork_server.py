"""Saves `fit --search` and `shrink` the program's imports in most trials.

Until a program reads the argument that is searched, it does the same for every value. So at that
moment the first trial leaves a copy of itself behind, from which each later trial is forked.
`shrink` edits the program, so its server imports the packages and runs none of the program.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import json
import os
import random
import shutil
import socket
import sys
import threading
import warnings
from typing import Any

from memgauge_startup.dry_run import guard, late_imports
from memgauge_startup.dry_run.start_state import STARTING_ENVIRONMENT

# A fork's monitor does not know the tensors that were made before it.
_MOST_CPU_TENSORS = 64 << 20
_MOST_SAVED_FILES = 64 << 20
_OPENMP_PAUSE_HARD = 2
_READERS = (
    "__iter__ __reversed__ __add__ __iadd__ __mul__ __eq__ __ne__ __repr__ __reduce_ex__ "
    "__delitem__ append clear copy count extend index insert pop remove reverse sort"
)


class _Arguments(list[str]):
    """`sys.argv`, which starts the server before it gives away a searched argument."""

    def __init__(self, channel: int, places: list[int]) -> None:
        """`places` count from the end, since Python keeps its own options out of this list."""
        super().__init__(sys.argv)
        self._channel: int | None = channel
        self._places = places

    def reveal(self) -> None:
        channel, self._channel = self._channel, None
        if channel is None:
            return
        with socket.socket(fileno=channel) as connection:
            imports = os.path.join(os.environ["MEMGAUGE_GUARD"], "late_imports")
            arguments = _fork_trials(connection, imports) if _prepare_to_fork() else []
        for place in self._places if arguments else ():
            self[place] = sys.orig_argv[place] = arguments[place]

    def _touch(self, index: Any) -> None:
        if isinstance(index, slice) or index in self._places or index - len(self) in self._places:
            self.reveal()

    def __getitem__(self, index: Any) -> Any:
        self._touch(index)
        return super().__getitem__(index)

    def __setitem__(self, index: Any, value: Any) -> None:
        self._touch(index)
        super().__setitem__(index, value)

    def __contains__(self, word: object) -> bool:
        if any(letter.isdigit() for letter in str(word)):
            self.reveal()
        return super().__contains__(word)

    def __radd__(self, before: list[str]) -> list[str]:
        return before + list(self)


def _revealing(name: str) -> Any:
    def method(arguments: _Arguments, *a: Any, **k: Any) -> Any:
        arguments.reveal()
        return getattr(list, name)(arguments, *a, **k)

    return method


for _name in _READERS.split():
    setattr(_Arguments, _name, _revealing(_name))


def watch_arguments(setting: str) -> None:
    channel, *places = map(int, setting.split())
    os.set_inheritable(channel, False)
    if min(places) > -len(sys.argv):
        sys.argv = _Arguments(channel, places)


def serve_from_start(channel: int, imports: str) -> None:
    """Returns only in a trial. `imports` is the list that an earlier run has left."""
    os.set_inheritable(channel, False)
    late_imports.repeat(imports)
    with socket.socket(fileno=channel) as connection:
        arguments = _fork_trials(connection, None) if _prepare_to_fork() else []
    if not arguments:
        os._exit(0)
    sys.argv[1:] = arguments[len(sys.orig_argv) - len(sys.argv) + 1 :]
    sys.orig_argv[:] = arguments


def _prepare_to_fork() -> bool:
    """False if a fork would lack something that this process has."""
    import memgauge

    cuda = sys.modules.get("torch.cuda")
    gpus = range(cuda.device_count()) if cuda and cuda._initialized else ()
    if (
        threading.active_count() > 1
        or (cuda and any(map(cuda.memory_reserved, gpus)))
        or memgauge.read("cpu").allocated > _MOST_CPU_TENSORS
    ):
        return False
    sys.stdout.flush()
    sys.stderr.flush()
    # OpenMP would wait for threads that a fork does not have.
    with contextlib.suppress(OSError, AttributeError):
        ctypes.CDLL("libgomp.so.1", os.RTLD_NOLOAD).omp_pause_resource_all(_OPENMP_PAUSE_HARD)
    return _save_files()


def _save_files() -> bool:
    """So that each trial finds what was written before the fork, and nothing of another's."""
    overlay = os.path.join(os.environ["MEMGAUGE_GUARD"], "files")
    with guard.real_files():
        paths = (os.path.join(root, name) for root, _, names in os.walk(overlay) for name in names)
        if sum(os.lstat(path).st_size for path in paths) > _MOST_SAVED_FILES:
            return False
        try:
            shutil.rmtree(f"{overlay}.saved", ignore_errors=True)
            shutil.copytree(overlay, f"{overlay}.saved", symlinks=True)
        except OSError:
            return False
    return True


def _fork_orphan() -> int:
    """Zero in the new process. That becomes a child of `fit`, which adopts orphans."""
    reading, writing = os.pipe()
    if (middle := os.fork()) == 0:
        if (orphan := os.fork()) != 0:
            os.write(writing, str(orphan).encode())
            os._exit(0)
        orphan = 0
    else:
        os.waitpid(middle, 0)
        orphan = int(os.read(reading, 32))
    os.close(reading)
    os.close(writing)
    return orphan


def _fork_trials(connection: socket.socket, imports: str | None) -> list[str]:
    """Returns nothing in the first trial, and in each later one its command. In `imports`, the
    first trial tells the server what it imports from here on."""
    from memgauge import _core

    random_state = random.getstate()
    _core.set_forks_new_programs(True)
    if server := _fork_orphan():
        _core.set_forks_new_programs(False)
        connection.sendall(f"{server}\n".encode())
        if imports is not None:
            late_imports.record(imports, ends_at_variables=True)
        return []
    if imports is not None:
        if connection.recv(1, socket.MSG_PEEK):
            late_imports.repeat(imports)
        if not _prepare_to_fork():
            os._exit(0)
        # It spares the collector all that was imported, but so changes when cycles are freed.
        # That suits only a search, which reports no figure of a fork.
        gc.freeze()
    with connection.makefile("rb") as requests:
        for line in requests:
            if (trial := _fork_orphan()) == 0:
                _core.set_forks_new_programs(False)
                random.setstate(random_state)
                return _start_trial(**json.loads(line))
            connection.sendall(f"{trial}\n".encode())
    os._exit(0)


def _start_trial(arguments: list[str], variables: dict[str, str], log: str) -> list[str]:
    from memgauge import _core, _recording

    os.environ.update(variables)
    STARTING_ENVIRONMENT.update(variables)
    ctypes.CDLL(None).memgauge_virtual_read_capacity()
    with open(log, "ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    _recording.join(variables[_recording.FOLDER_VARIABLE])
    cuda: Any = sys.modules.get("torch.cuda")
    if cuda and (settings := variables.get("PYTORCH_CUDA_ALLOC_CONF")):
        # PyTorch may have read the variable when it was imported.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            cuda.memory._set_allocator_settings(settings)
    if cuda and cuda._initialized:
        # A real driver does not survive a fork. Ours does.
        trial = os.getpid()
        cuda._is_in_bad_fork = lambda: os.getpid() != trial
        _core.watch_drivers()
    return arguments
