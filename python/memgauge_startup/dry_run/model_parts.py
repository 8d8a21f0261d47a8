"""What the survey notes of a model: its repeated blocks, and its library's switches."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from memgauge_startup.dry_run.user_frames import attribute_path, locate

# Each with the attribute that says whether this model supports it.
_CHECKPOINTING_SWITCHES = {
    "activation_checkpointing_enable": "supports_gradient_checkpointing",
    "gradient_checkpointing_enable": "supports_gradient_checkpointing",
    "enable_gradient_checkpointing": "_supports_gradient_checkpointing",
    "set_grad_checkpointing": "set_grad_checkpointing",
}
_FEWEST_LAYERS = 4


def _is_block(module: nn.Module | None) -> bool:
    is_container = isinstance(module, (nn.ModuleList, nn.ModuleDict))
    return module is not None and bool(module._modules) and not is_container


def _lists_of_blocks(module: nn.Module, path: str) -> Iterator[tuple[str, list[nn.Module]]]:
    if isinstance(module, (nn.ModuleList, nn.Sequential)):
        at = [index for index, child in enumerate(module) if _is_block(child)]
        if len(at) > 1 and None not in list(module)[at[0] : at[-1]]:
            start, end = at[0], at[-1] + 1
            part = "" if end - start == len(module) else f"[{start or ''}:{end}]"
            yield f"*{{model}}{attribute_path(path)}{part}", list(module)[start:end]
            return
    for name, child in module.named_children():
        yield from _lists_of_blocks(child, f"{path}.{name}")


def _blocks(model: nn.Module) -> dict[str, Any] | None:
    """`items` are those of a tuple that has them all."""
    found = list(_lists_of_blocks(model, "")) or [
        (f"{{model}}{attribute_path(name)}", [child])
        for name, child in model.named_children()
        if _is_block(child)
    ]
    kinds = collections.Counter(type(block).__name__ for _, blocks in found for block in blocks)
    if kinds.total() < 2:
        return None
    return {"items": [item for item, _ in found], "count": kinds.total(), "classes": list(kinds)}


def _layers(model: nn.Module) -> dict[str, Any] | None:
    """The longest Sequential, and into how many segments it can be cut."""
    lists = [(path, m) for path, m in model.named_modules() if type(m) is nn.Sequential]
    path, layers = max(lists, key=lambda each: len(each[1]), default=("", nn.Sequential()))

    def starts_in_place(segments: int) -> bool:
        size = len(layers) // segments
        return any(getattr(layers[at * size], "inplace", False) for at in range(segments))

    counts = [n for n in range(2, len(layers) // 2 + 1) if not starts_in_place(n)]
    if len(layers) < _FEWEST_LAYERS or not counts:
        return None
    segments = min(counts, key=lambda n: abs(n - math.sqrt(len(layers))))
    return {"path": attribute_path(path), "count": len(layers), "segments": segments}


def _checkpointing_switch(model: nn.Module) -> dict[str, Any] | None:
    for module in model.modules():
        for method, support in _CHECKPOINTING_SWITCHES.items():
            if hasattr(type(module), method) and getattr(module, support, False):
                # PEFT's and the compiler's wrappers pass the call on.
                is_passed_on = getattr(getattr(model, method, None), "__self__", None) is module
                flags = ("activation_checkpointing", "gradient_checkpointing")
                return {
                    "method": method,
                    "owner": locate([model if is_passed_on else module]),
                    "is_on": any(vars(m).get(f) is True for m in module.modules() for f in flags),
                    "needs_training": support == "supports_gradient_checkpointing"
                    and not module.training,
                }
    return None


def _transformers_parts(model: nn.Module) -> dict[str, Any]:
    inner = next((m for m in model.modules() if hasattr(type(m), "loss_function")), None)
    if inner is None:
        return {"transformers": None, "attention": None}
    attention = getattr(inner.config, "_attn_implementation", None)
    return {"transformers": locate([inner]), "attention": attention}


def describe_structure(model: nn.Module) -> dict[str, Any]:
    return {"owner": locate([model]), "blocks": _blocks(model), "layers": _layers(model)}


def describe(model: nn.Module) -> dict[str, Any]:
    sizes = collections.Counter[bool]()
    for each in model.parameters():
        sizes[each.dtype == torch.float32] += each.numel()
    batch_norm = nn.modules.batchnorm._BatchNorm
    return {
        **describe_structure(model),
        **_transformers_parts(model),
        "size": sizes.total(),
        "is_trained": any(each.requires_grad for each in model.parameters()),
        "is_float32": sizes[True] > sizes[False],
        "has_batch_norm": any(isinstance(m, batch_norm) and m.training for m in model.modules()),
        "switch": _checkpointing_switch(model),
    }
