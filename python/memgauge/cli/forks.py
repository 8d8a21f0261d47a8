"""Our end of `dry_run/fork_server.py`, which starts later trials."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import signal
import socket
from collections.abc import Sequence


class ForkServer:
    """The first trial starts the server, if it can."""

    def __init__(self, scratch: str, places: Sequence[int]) -> None:
        """`places` are those of the searched arguments, counted from the command's end. With none,
        it starts before the program does."""
        self._overlay = os.path.join(scratch, "files")
        self._ours, self._theirs = socket.socketpair()
        self._theirs.set_inheritable(True)
        self.pid = 0
        self.first_trials_variables = {
            "MEMGAUGE_FIT_FORKS": " ".join(map(str, (self._theirs.fileno(), *places))),
            # Otherwise `is_available()` forbids CUDA in every fork.
            "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
        }

    def find(self) -> int:
        """Call when a trial has ended. Returns the server's process id, or zero."""
        if self._theirs.fileno() >= 0:
            self._theirs.close()
            with contextlib.suppress(BlockingIOError):
                self.pid = int(self._ours.recv(32, socket.MSG_DONTWAIT) or 0)
        return self.pid

    def start_trial(self, arguments: Sequence[str], variables: dict[str, str], log: str) -> int:
        """Returns its process id, or zero if the server is gone."""
        request = {"arguments": arguments, "variables": variables, "log": log}
        try:
            shutil.copytree(
                f"{self._overlay}.saved", self._overlay, symlinks=True, dirs_exist_ok=True
            )
            self._ours.sendall(json.dumps(request).encode() + b"\n")
            return int(self._ours.recv(32) or 0)
        except OSError:
            return 0

    def close(self) -> None:
        if self.pid:
            with contextlib.suppress(OSError):
                # Only while it is our child is the id surely still its own.
                if os.waitpid(self.pid, os.WNOHANG)[0] == 0:
                    os.kill(self.pid, signal.SIGKILL)
                    os.waitpid(self.pid, 0)
        self.pid = 0
        self._ours.close()
        self._theirs.close()
