"""Lets one rank run without the others, or without data from them."""

from __future__ import annotations

import os

from memgauge_startup.dry_run.patching import replace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def skip_comparing_ranks(distributed: Any) -> None:
    """DDP compares the ranks' models by what NCCL passes between them, which is nothing here."""

    def verify(original: Any, group: Any, tensors: Any, *a: Any, **k: Any) -> None:
        if "MEMGAUGE_FIT" not in os.environ and not any(each.is_cuda for each in tensors):
            original(group, tensors, *a, **k)

    replace(distributed, "_verify_params_across_processes", verify)


def stand_alone(c10d: Any) -> None:
    """Each rank goes on as if all the others had joined it."""

    def meet(_original: Any, url: str, rank: int = -1, world_size: int = -1, **_: Any) -> Any:
        from urllib.parse import parse_qsl, urlparse

        import torch.distributed

        given = dict(parse_qsl(urlparse(url).query))
        if rank < 0:
            rank = int(given.get("rank", os.environ.get("RANK", "0")))
        if world_size < 0:
            world_size = int(given.get("world_size", os.environ.get("WORLD_SIZE", "1")))
        yield torch.distributed.HashStore(), rank, world_size

    def new_group(
        original: Any, size: int, rank: int, ranks: Any, kind: str, *a: Any, **k: Any
    ) -> Any:
        # Gloo would wait for its peers. NCCL is a stand-in already.
        if size > 1 and ("gloo" in kind or kind == "undefined"):
            import torch.testing._internal.distributed.fake_pg  # noqa: F401

            kind = c10d.Backend("cpu:fake,cuda:nccl")
        return original(size, rank, ranks, kind, *a, **k)

    replace(c10d, "rendezvous", meet)
    replace(c10d, "_new_process_group_helper", new_group)
