"""The collectives of Python objects, which NCCL's stand-in cannot carry.

What is gathered is this rank's own object, once for each rank. What is received cannot be made up,
so the rank that sends it is really run, unmeasured, and leaves it in a store that all can read.
"""

from __future__ import annotations

import atexit
import collections
import inspect
import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

from memgauge_startup import launchers
from memgauge_startup.dry_run.start_state import STARTING_ENVIRONMENT, STARTING_FOLDER
from memgauge_startup.patching import replace

_POLL_SECONDS = 0.02


class _Mailbox:
    """Messages between two ranks, or to a group, are numbered by each side in the same way."""

    def __init__(self, c10d: Any) -> None:
        self._c10d = c10d
        self._opened: Any = None
        self._counts: collections.Counter[str] = collections.Counter()

    def _store(self) -> Any:
        if self._opened is None:
            path = os.environ["MEMGAUGE_FIT_MAILBOX"]
            self._opened = sys.modules["torch.distributed"].FileStore(path, -1)
        return self._opened

    def _next_key(self, topic: str) -> str:
        self._counts[topic] += 1
        return f"{topic} {self._counts[topic]}"

    def post(self, topic: str, message: Any) -> None:
        packed, _size = self._c10d._object_to_tensor(message, "cpu", None)
        self._store().set(self._next_key(topic), bytes(packed.tolist()))

    def collect(self, topic: str, sender: int) -> Any:
        import torch

        key, store = self._next_key(topic), self._store()
        if os.environ.get("TORCHELASTIC_RUN_ID") == launchers.RUN_ID:
            self._start_once(sender)
        while not store.check([key]):
            if store.check([f"ended {sender}"]) and not store.check([key]):
                raise RuntimeError(f"rank {sender} ended without sending what this rank waits for")
            time.sleep(_POLL_SECONDS)
        packed = torch.frombuffer(bytearray(store.get(key)), dtype=torch.uint8)
        return self._c10d._tensor_to_object(packed, len(packed), None)

    def _start_once(self, rank: int) -> None:
        is_measured = rank == int(os.environ.get("MEMGAUGE_FIT_RANK", "0"))
        if is_measured or self._store().add(f"started {rank}", 1) > 1:
            return
        sizes = (int(os.environ[name]) for name in ("WORLD_SIZE", "LOCAL_WORLD_SIZE"))
        environment = STARTING_ENVIRONMENT | launchers.rank_environment(rank, *sizes)
        environment |= {"MEMGAUGE_RUN": "", "MEMGAUGE_FIT_STEPS": "0", "MEMGAUGE_FIT_HELPER": "1"}
        own, its = (f"--local_rank={each['LOCAL_RANK']}" for each in (os.environ, environment))
        subprocess.Popen(
            [sys.executable, *(its if word == own else word for word in sys.orig_argv[1:])],
            env=environment,
            cwd=STARTING_FOLDER,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
        )

    def announce_end(self) -> None:
        self._store().set(f"ended {os.environ['RANK']}", "1")


class _Call:
    """One call's arguments, by their names in PyTorch."""

    def __init__(self, c10d: Any, given: dict[str, Any]) -> None:
        self.given = given
        self.group = given.get("group") or c10d._get_default_group()
        self.ranks: list[int] = c10d.get_process_group_ranks(self.group)
        self.rank: int = c10d.get_rank()

    def peer(self, role: str) -> int | None:
        """The global rank of "src" or "dst"."""
        in_group = self.given.get(f"group_{role}")
        peer: int | None = self.given.get(role) if in_group is None else self.ranks[in_group]
        return peer


def carry_objects(c10d: Any) -> None:
    mailbox = _Mailbox(c10d)
    if "MEMGAUGE_FIT_HELPER" in os.environ:
        atexit.register(mailbox.announce_end)

    def from_source(call: _Call, objects: Any) -> Any:
        source = call.peer("src") or 0
        topic = f"{source} to {call.ranks}"
        if call.rank != source:
            return mailbox.collect(topic, source)
        mailbox.post(topic, list(objects))
        return objects

    def broadcast(call: _Call) -> None:
        call.given["object_list"][:] = from_source(call, call.given["object_list"])

    def scatter(call: _Call) -> None:
        objects = from_source(call, call.given.get("scatter_object_input_list"))
        call.given["scatter_object_output_list"][0] = objects[call.ranks.index(call.rank)]

    def gather(call: _Call) -> None:
        gathered = call.given.get("object_gather_list") or [None] * len(call.ranks)
        c10d.all_gather_object(gathered, call.given["obj"], call.group)

    def send(call: _Call) -> None:
        mailbox.post(f"{call.rank} to {call.peer('dst')}", list(call.given["object_list"]))

    def receive(call: _Call) -> int:
        if (source := call.peer("src")) is None:
            source = call.ranks[call.ranks.index(call.rank) - 1]
        call.given["object_list"][:] = mailbox.collect(f"{source} to {call.rank}", source)
        return source

    def carried_by(work: Callable[[_Call], Any]) -> Callable[..., Any]:
        def collective(original: Any, *a: Any, **k: Any) -> Any:
            given = inspect.signature(original).bind(*a, **k).arguments
            if c10d._rank_not_in_group(given.get("group")):
                return original(*a, **k)
            return work(_Call(c10d, dict(given)))

        return collective

    replace(c10d, "broadcast_object_list", carried_by(broadcast))
    replace(c10d, "scatter_object_list", carried_by(scatter))
    replace(c10d, "gather_object", carried_by(gather))
    replace(c10d, "send_object_list", carried_by(send))
    replace(c10d, "recv_object_list", carried_by(receive))
