"""Lets one rank run without the others, or without data from them."""

from __future__ import annotations

import os

from memgauge_startup.patching import replace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The size of `ncclUniqueId`.
_ID_BYTES = 128
# PyTorch holds only the C++ half of a store.
_stores: list[Any] = []


def skip_comparing_ranks(distributed: Any) -> None:
    """DDP compares the ranks' models by what NCCL passes between them, which is nothing here."""

    def verify(original: Any, group: Any, tensors: Any, *a: Any, **k: Any) -> None:
        if "MEMGAUGE_FIT" not in os.environ and not any(each.is_cuda for each in tensors):
            original(group, tensors, *a, **k)

    replace(distributed, "_verify_params_across_processes", verify)


def tell_group_sizes(c10d: Any) -> None:
    """NCCL learns the size of a subgroup from the other ranks, and its stand-in from us."""
    import ctypes

    expect_group = ctypes.CDLL(None).memgauge_virtual_expect_group

    def new_group(original: Any, size: int, *a: Any, **k: Any) -> Any:
        expect_group(size)
        return original(size, *a, **k)

    def split_group(
        original: Any, parent_pg: Any = None, split_ranks: Any = None, *a: Any, **k: Any
    ) -> Any:
        rank = c10d.get_rank(parent_pg)
        expect_group(next((len(ranks) for ranks in split_ranks or () if rank in ranks), 1))
        return original(parent_pg, split_ranks, *a, **k)

    replace(c10d, "_new_process_group_helper", new_group)
    replace(c10d, "split_group", split_group)


def _store_for(rank: int) -> Any:
    import torch.distributed

    known = torch.distributed.HashStore()
    if rank == 0:
        return known

    def get(key: str) -> Any:
        """A group's first rank would have left NCCL's id here."""
        return known.get(key) if known.check([key]) else bytes(_ID_BYTES)

    plain = ("set", "add", "check", "compare_set", "delete_key", "num_keys")
    methods = {name: getattr(known, name) for name in plain}
    methods |= {"get": get, "wait": lambda *_: None, "clone": lambda: _stores[-1]}
    members = {name: staticmethod(method) for name, method in methods.items()}
    _stores.append(type("Store", (torch.distributed.Store,), members)())
    # NCCL's watchdog would call this store from its own thread, also while Python exits.
    os.environ.update(TORCH_NCCL_DUMP_ON_TIMEOUT="0", TORCH_NCCL_PROPAGATE_ERROR="0")
    return _stores[-1]


def stand_alone(c10d: Any) -> None:
    """Each rank goes on as if all the others had joined it."""

    def meet(_original: Any, url: str, rank: int = -1, world_size: int = -1, **_: Any) -> Any:
        from urllib.parse import parse_qsl, urlparse

        given = dict(parse_qsl(urlparse(url).query))
        if rank < 0:
            rank = int(given.get("rank", os.environ.get("RANK", "0")))
        if world_size < 0:
            world_size = int(given.get("world_size", os.environ.get("WORLD_SIZE", "1")))
        yield _store_for(rank), rank, world_size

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


def coordinate_checkpoints(utils: Any) -> None:
    """Each rank plans and finishes a sharded checkpoint as if it were the only one."""

    def start(original: Any, wrapper: Any, *a: Any, **k: Any) -> None:
        original(wrapper, *a, **k)
        wrapper.use_dist, wrapper.is_coordinator = False, True

    replace(utils._DistWrapper, "__init__", start)


def accept_missing_shards(planner: Any) -> None:
    """The check returns a list of errors, or in older versions whether there are none."""
    lists_errors = "list" in str(planner._validate_global_plan.__annotations__["return"])
    replace(planner, "_validate_global_plan", lambda *_, **__: [] if lists_errors else True)
