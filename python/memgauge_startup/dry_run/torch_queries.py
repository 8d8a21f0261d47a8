"""What the operator layer asks PyTorch about operators, generators and optimizers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from operator import or_
from typing import Any

import torch

_KEYS = torch._C.DispatchKey
_FOR_ANY_DEVICE = (_KEYS.CompositeExplicitAutograd, _KEYS.CompositeExplicitAutogradNonFunctional)
_BACK_ENDS = torch._C._dispatch_keyset_full_after(_KEYS.BackendSelect)


def seed_of(generator: Any) -> int:
    """Follows from the GPU generator's state, so that `manual_seed` makes draws repeat."""
    if not torch.cuda.is_initialized() or torch.cuda.is_current_stream_capturing():
        return 0
    if generator is None:
        generator = torch.cuda.default_generators[torch.cuda.current_device()]
    offset = generator.get_offset() if generator.device.type == "cuda" else 0
    return hash((generator.initial_seed(), offset)) % (1 << 63)


def _has_kernel(operator: Any, *keys: Any) -> bool:
    """For one of these dispatch keys, or if none is given, for any."""
    return bool(torch._C._dispatch_has_kernel(operator.name())) and (
        not keys or any(map(operator.has_kernel_for_dispatch_key, keys))
    )


@functools.cache
def _is_composite(operator: Any) -> bool:
    has_own_kernel = _has_kernel(operator, _KEYS.CUDA, *_FOR_ANY_DEVICE)
    return _has_kernel(operator, _KEYS.CompositeImplicitAutograd) and not has_own_kernel


@functools.cache
def has_cpu_kernel(operator: Any) -> bool:
    return _has_kernel(operator, _KEYS.CPU, _KEYS.CompositeImplicitAutograd, *_FOR_ANY_DEVICE)


def describe(operator: Any) -> tuple[str, str, set[str], list[tuple[str, str, bool, bool, Any]]]:
    """For `Operator` in src/cpython/operator_arguments.hpp."""
    schema = operator._schema
    traits = {
        "view": operator.is_view,
        "composite": _is_composite(operator),
        "cpu_kernel": has_cpu_kernel(operator) or operator in torch._decomp.decomposition_table,
    }
    parameters = [
        (
            each.name,
            str(each.real_type).replace("SymInt", "int"),
            each.alias_info is not None and each.alias_info.is_write,
            each.is_out,
            each.default_value,
        )
        for each in schema.arguments
    ]
    names = {tag.name for tag in operator.tags} | {name for name in traits if traits[name]}
    return schema.name, schema.overload_name, names, parameters


def _is_plain(tensor: Any) -> bool:
    return tensor.layout is torch.strided and not tensor.is_nested


def kernel_below_mode(operator: Any, tensors: Sequence[Any]) -> Callable[..., Any] | None:
    """What calls the operator without passing through the dispatch mode again."""
    if _is_composite(operator) and all(map(_is_plain, tensors)):
        return functools.partial(operator._op_dk, _KEYS.CompositeImplicitAutograd)
    if not tensors or not _has_kernel(operator) or _has_kernel(operator, _KEYS.BackendSelect):
        return None
    keys = functools.reduce(or_, map(torch._C._dispatch_keys, tensors))
    return functools.partial(operator._handle.redispatch_boxed, keys & _BACK_ENDS)


def trainable_parameters(optimizer: Any) -> list[tuple[int, int, bool]]:
    return [
        (id(each), each.numel(), each.grad is not None)
        for group in optimizer.param_groups
        for each in group["params"]
        if each.requires_grad
    ]
