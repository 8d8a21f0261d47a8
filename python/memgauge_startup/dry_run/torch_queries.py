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


def _on_meta(argument: Any) -> Any:
    if isinstance(argument, list | tuple):
        return [_on_meta(each) for each in argument]
    if isinstance(argument, torch.Tensor) and argument.dim() > 0:
        return torch.empty_strided(**_form_of(argument) | {"device": "meta"})
    return torch.device("meta") if isinstance(argument, torch.device) else argument


def _form_of(tensor: Any) -> dict[str, Any]:
    return {"size": tensor.shape, "stride": tensor.stride(), "dtype": tensor.dtype, "device": "cpu"}


def form_of_result(operator: Any, args: Any, kwargs: dict[str, Any]) -> dict[str, Any] | None:
    """The arguments of `empty_strided` that give what the operator would return on the CPU."""
    if operator.overloadpacket is torch.ops.aten._pin_memory:
        return _form_of(args[0]) | {"pin_memory": True}
    named = {name: _on_meta(each) for name, each in kwargs.items() if name != "pin_memory"}
    try:
        result = operator(*_on_meta(args), **named)
    except (RuntimeError, TypeError, ValueError, IndexError):
        return None  # The real kernel will say what is wrong, if anything is.
    if not isinstance(result, torch.Tensor):
        return None
    return _form_of(result) | {"pin_memory": bool(kwargs.get("pin_memory"))}


def form_of_cast(source: Any, args: Any, kwargs: dict[str, Any]) -> dict[str, Any] | None:
    """The same for the copy that `_to_copy` or `copy_` makes on the CPU before it uploads."""
    target = args[0]
    dtype = (kwargs.get("dtype") or source.dtype) if target is source else target.dtype
    is_cast_on_gpu = kwargs.get("non_blocking") or any(args[2:])
    if (
        is_cast_on_gpu
        or dtype == source.dtype
        or not (source.is_contiguous() and target.is_contiguous())
    ):
        return None
    return _form_of(source) | {"dtype": dtype}


def trainable_parameters(optimizer: Any) -> list[tuple[int, int, bool]]:
    return [
        (id(each), each.numel(), each.grad is not None)
        for group in optimizer.param_groups
        for each in group["params"]
        if each.requires_grad
    ]
