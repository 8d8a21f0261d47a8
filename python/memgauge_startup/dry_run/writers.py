"""Handles libraries whose writes the file guard cannot see, or must not discard."""

from __future__ import annotations

from memgauge_startup import NOTEBOOK_REFUSAL
from memgauge_startup.dry_run import guard
from memgauge_startup.patching import replace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def guard_safetensors(safetensors: Any) -> None:
    """It renames its file with a system call of its own, which the guard cannot see."""

    def save(original: Any, tensors: Any, filename: Any, *a: Any, **k: Any) -> Any:
        return original(tensors, guard.path_in_overlay(filename), *a, **k)

    replace(safetensors, "serialize_file", save)


def disable_wandb(wandb: Any) -> None:
    """It sends through a program of its own, which the guard would stop. An argument to `init`
    would override WANDB_MODE."""

    def init(original: Any, *a: Any, **k: Any) -> Any:
        guard.note_withheld("run", "wandb")
        return original(*a, **{**k, "mode": "disabled"})

    replace(wandb, "init", init)


def refuse_notebook_server(module: Any) -> None:
    def refuse(*_: Any, **__: Any) -> None:
        raise SystemExit(f"memgauge: {NOTEBOOK_REFUSAL}")

    for name in ("ServerApp", "NotebookApp"):
        replace(vars(module).get(name), "initialize", refuse)
