"""Adapts a program to the virtual GPU. Importing this module does it."""

from __future__ import annotations

import atexit
import os
import time

from memgauge_startup.imports import when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# The methods of `HfApi` that change anything on the hub.
_HUB_WRITES = ("create_", "delete_", "upload_", "preupload_", "update_", "move_", "super_squash_")


def _replace(owner: Any, name: str, replacement: Callable[..., Any]) -> None:
    """`replacement` gets the original before its arguments."""
    import functools

    original = getattr(owner, name, None)
    if original is not None:
        wrapper = functools.wraps(original)(lambda *a, **k: replacement(original, *a, **k))
        setattr(owner, name, wrapper)


def _stand_alone(c10d: Any) -> None:
    """Each rank goes on as if all the others had joined it."""

    def meet(_original: Any, url: str, rank: int = -1, world_size: int = -1, **_: Any) -> Any:
        from urllib.parse import parse_qsl, urlparse

        import torch.distributed

        # It compares what the ranks have sent, by way of a kernel.
        _replace(torch.distributed, "_verify_params_across_processes", lambda *_, **__: None)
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

    _replace(c10d, "rendezvous", meet)
    _replace(c10d, "_new_process_group_helper", new_group)


def _end_generation(utils: Any) -> None:
    """`generate` asks the GPU whether it has finished, which would never say so. Let every sequence
    run to its full length, which also takes the most memory."""
    from transformers.generation.stopping_criteria import MaxLengthCriteria

    is_full = False

    def check_length(original: Any, self: Any, tokens: Any, *a: Any, **k: Any) -> Any:
        nonlocal is_full
        is_full = tokens.shape[-1] >= self.max_length
        return original(self, tokens, *a, **k)

    def goes_on(original: Any, *a: Any, **k: Any) -> bool:
        nonlocal is_full
        was_full, is_full = is_full, False
        return not was_full and original(*a, **k)

    _replace(MaxLengthCriteria, "__call__", check_length)
    _replace(utils.GenerationMixin, "_has_unfinished_sequences", goes_on)


def _never_stop_early(module: Any) -> None:
    """A metric that reads as zero never improves."""
    for owner, method in (
        ("EarlyStoppingCallback", "on_evaluate"),
        ("EarlyStopping", "_run_early_stopping_check"),
    ):
        _replace(getattr(module, owner, None), method, lambda *_, **__: None)


def _skip_validation(module: Any) -> None:
    """Probabilities that read as zero do not sum to one."""
    module.Distribution.set_default_validate_args(False)


def _guard_safetensors(safetensors: Any) -> None:
    """It renames its file with a system call of its own, which the file guard cannot see."""

    def save(original: Any, tensors: Any, filename: Any, *a: Any, **k: Any) -> Any:
        import ctypes

        real = ctypes.create_string_buffer(4096)
        find = ctypes.CDLL(None).memgauge_guard_path_to_replace
        find.restype = ctypes.c_bool
        if find(os.fsencode(filename), real, ctypes.c_size_t(len(real))):
            filename = os.fsdecode(real.value)
        return original(tensors, filename, *a, **k)

    _replace(safetensors, "serialize_file", save)


def _keep_off_the_hub(api: Any) -> None:
    def skip(name: str) -> Callable[..., Any]:
        def method(self: Any, *a: Any, **k: Any) -> Any:
            repo = k.get("repo_id", a[0] if a else "none")
            url = f"{self.endpoint}/{repo}"
            if name == "create_repo":
                return api.RepoUrl(url, endpoint=self.endpoint)
            result = api.CommitInfo(f"{url}/commit/none", "not uploaded", "", "none")
            if not k.get("run_as_future"):
                return result
            future = api.Future()
            future.set_result(result)
            return future

        return method

    for name in [name for name in vars(api.HfApi) if name.startswith(_HUB_WRITES)]:
        setattr(api.HfApi, name, skip(name))
        if hasattr(api, name):
            setattr(api, name, getattr(api.api, name))


def _keep_off_wandb(wandb: Any) -> None:
    """An argument would override WANDB_MODE."""
    _replace(wandb, "init", lambda original, *a, **k: original(*a, **{**k, "mode": "disabled"}))


# With no kernel to wait for, a program can end before autograd's thread has let go of the last
# backward pass. That thread then asks a dying interpreter for the GIL, and PyTorch aborts.
atexit.register(time.sleep, 0.1)
if "MEMGAUGE_FIT" in os.environ:
    when_imported("torch.distributed.distributed_c10d", _stand_alone)
    when_imported("transformers.generation.utils", _end_generation)
    when_imported("torch.distributions.distribution", _skip_validation)
    when_imported("transformers.trainer_callback", _never_stop_early)
    for _package in ("lightning.pytorch", "pytorch_lightning"):
        when_imported(f"{_package}.callbacks.early_stopping", _never_stop_early)
if "MEMGAUGE_GUARD" in os.environ:
    when_imported("safetensors", _guard_safetensors)
    when_imported("huggingface_hub.hf_api", _keep_off_the_hub)
    when_imported("wandb", _keep_off_wandb)
