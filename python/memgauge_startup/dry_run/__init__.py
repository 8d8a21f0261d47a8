"""Adapts a program to a dry run, with one file for each concern. Importing this package does it."""

from __future__ import annotations

import atexit
import os
import sys
import time

from memgauge_startup.dry_run.start_state import STARTING_ENVIRONMENT
from memgauge_startup.imports import when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _apply_later(name: str, module: str, function: str) -> None:
    """Our own module is imported only then: each import costs every program start-up time."""

    def apply(imported: Any) -> None:
        getattr(__import__(f"{__name__}.{module}", fromlist=[function]), function)(imported)

    when_imported(name, apply)


def _give_values(_torch: Any) -> None:
    try:
        from memgauge_startup.dry_run import operators

        operators.start()
    except Exception:
        from memgauge import _metadata

        # Every value would read as zero, and no caveat would say so.
        _metadata.note_gap(
            "values", "this PyTorch lacks what memgauge needs to give tensors values"
        )
        raise


def start_forks() -> None:
    """Call once the monitor runs. It acts only in the process that `fit` or `shrink` started."""
    names = ("MEMGAUGE_FIT_FORKS", "MEMGAUGE_FIT_IMPORTS")
    for name in names:
        STARTING_ENVIRONMENT.pop(name, None)
    forks, imports = (os.environ.pop(name, None) for name in names)
    if not (forks or imports) or os.environ.get("MEMGAUGE_FIT") != str(os.getppid()):
        return
    from memgauge_startup.dry_run import fork_server, late_imports

    if forks and imports:
        fork_server.serve_from_start(int(forks), imports)
    elif forks:
        fork_server.watch_arguments(forks)
    elif imports:
        late_imports.record(imports, ends_at_variables=False)


# With no kernel to wait for, a program can end before autograd's thread has let go of the last
# backward pass. That thread then asks a dying interpreter for the GIL, and PyTorch aborts.
atexit.register(time.sleep, 0.1)
_apply_later("torch.distributed", "ranks", "skip_comparing_ranks")
_apply_later("torch.distributed.distributed_c10d", "ranks", "tell_group_sizes")
if "MEMGAUGE_VALUES" in os.environ:
    when_imported("torch", _give_values)
    _apply_later("safetensors", "weight_files", "map_hollow_files")
if "MEMGAUGE_FIT" in os.environ:
    _apply_later("torch.distributed.distributed_c10d", "ranks", "stand_alone")
    _apply_later("torch.distributed.distributed_c10d", "rank_objects", "carry_objects")
    _apply_later("torch.distributed.checkpoint.utils", "ranks", "coordinate_checkpoints")
    _apply_later("torch.distributed.checkpoint.default_planner", "ranks", "accept_missing_shards")
    _apply_later("torch.distributed.launcher.api", "launching", "start_one_rank")
    _apply_later("torch", "ctc", "accept_lengths_on_cpu")
    _apply_later("torch", "gpu_count", "watch_torch")
    for _package in ("lightning.fabric", "lightning_fabric"):
        _apply_later(f"{_package}.utilities.device_parser", "gpu_count", "watch_lightning")
    _apply_later("accelerate.hooks", "offloading", "note_offloaded_weights")
    _apply_later("triton.runtime.autotuner", "autotuning", "skip_triton_search")
    _apply_later("torch._inductor.compile_fx", "autotuning", "skip_inductor_search")
    _apply_later("torch._inductor.runtime.triton_heuristics", "autotuning", "keep_first_config")
    _apply_later("transformers.trainer_callback", "early_stopping", "never_stop_early")
    for _package in ("lightning.pytorch", "pytorch_lightning"):
        _apply_later(f"{_package}.callbacks.early_stopping", "early_stopping", "never_stop_early")
    if os.path.basename(sys.argv[0]) in ("deepspeed", "ds"):
        from memgauge_startup.dry_run import launching

        launching.replace_own_command()
if "MEMGAUGE_FIT_SURVEY" in os.environ:
    _apply_later("torch", "survey", "watch_torch")
    _apply_later("safetensors.torch", "survey", "watch_safetensors")
    _apply_later("transformers.training_args", "survey_trainers", "watch_training_arguments")
    _apply_later("transformers.trainer", "survey_trainers", "watch_transformers_trainer")
    for _package in ("lightning.pytorch", "pytorch_lightning"):
        _apply_later(f"{_package}.trainer.trainer", "survey_trainers", "watch_lightning")
if "MEMGAUGE_GUARD" in os.environ:
    _apply_later("safetensors", "writers", "guard_safetensors")
    _apply_later("wandb", "writers", "disable_wandb")
    _apply_later("jupyter_server.serverapp", "writers", "refuse_notebook_server")
    _apply_later("notebook.notebookapp", "writers", "refuse_notebook_server")
    _apply_later("http.client", "http_clients", "check_http_client")
    _apply_later("httpx", "http_clients", "check_httpx")
    _apply_later("httpx2", "http_clients", "check_httpx")
    _apply_later("aiohttp", "http_clients", "check_aiohttp")
    _apply_later("huggingface_hub.file_download", "downloads", "keep_hub_downloads")
    _apply_later("huggingface_hub.file_download", "hollow_weights", "leave_holes")
    _apply_later("huggingface_hub._snapshot_download", "downloads", "keep_hub_downloads")
    _apply_later("torch.hub", "downloads", "keep_torch_hub_downloads")
