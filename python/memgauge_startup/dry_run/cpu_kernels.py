"""Runs PyTorch's operators on the CPU, in memory that the operator layer gives."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from memgauge_startup.dry_run.torch_queries import has_cpu_kernel

# Memory, dtype, shape, strides, and whether it is conjugated or negated.
View = tuple[memoryview | None, Any, list[int], list[int], bool, bool]
# An operator, its arguments and its keywords. An ellipsis stands for each tensor.
Call = tuple[Any, tuple[Any, ...], tuple[tuple[str, Any], ...]]

# What an invented infinity becomes. It fits in 16 bits, and a softmax takes it for nothing.
_LARGE = 1e4
_ONLY_FOR_THE_GPU = ("device", "generator", "memory_format", "pin_memory", "non_blocking")


def call_unseen(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
        return function(*arguments)


def _tensor(view: View) -> Any:
    memory, dtype, shape, strides, is_conjugate, is_negated = view
    if memory is None:
        return torch.empty(shape, dtype=dtype)
    tensor = torch.frombuffer(memory, dtype=dtype).as_strided(shape, strides)
    torch._C._set_conj(tensor, is_conjugate)
    torch._C._set_neg(tensor, is_negated)
    return tensor


def _filled(argument: Any, tensors: Iterator[Any]) -> Any:
    if isinstance(argument, tuple):
        return [_filled(each, tensors) for each in argument]
    return next(tensors) if argument is ... else argument


def _flattened(result: Any) -> list[Any]:
    if isinstance(result, list | tuple):
        return [item for each in result for item in _flattened(each)]
    return [result]


def _call(call: Call, tensors: Sequence[Any], size: list[int] | None = None) -> list[Any]:
    operator, args, kwargs = call
    remaining = iter(tensors)
    names = [each.name for each in operator._schema.arguments]
    given = {name: _filled(each, remaining) for name, each in (*zip(names, args), *kwargs)}  # noqa: B905
    if size is not None and "size" in given:
        given["size"] = size
    if given.get("half_to_float"):
        given |= {"self": given["self"].float(), "half_to_float": False}
    positional = [given.pop(name) for name in names[: len(args)]]
    named = {name: each for name, each in given.items() if name not in _ONLY_FOR_THE_GPU}
    if not has_cpu_kernel(operator):
        operator = torch._decomp.decomposition_table[operator]
    return _flattened(operator(*positional, **named))


def _call_in_any_type(call: Call, tensors: Sequence[Any], size: list[int] | None) -> list[Any]:
    """Some kernels, such as `histc`'s, take more types on the GPU than on the CPU."""
    try:
        return _call(call, tensors, size)
    except RuntimeError as error:
        if "not implemented for" not in str(error) or call[0]._schema.is_mutable:
            raise
    return _call(call, [each.double() for each in tensors], size)


def run(
    call: Call,
    inputs: Sequence[View],
    results: Sequence[View | None],
    written: Sequence[int],
    seed: int | None,
    on_samples: bool,
    must_be_finite: bool,
) -> list[bool] | None:
    """See `Kernels::run` in src/values/value.hpp."""
    tensors = [_tensor(view) for view in inputs]
    targets: list[Any] = [view and _tensor(view) for view in results]
    state = None if seed is None else torch.get_rng_state()
    try:
        if seed is not None:
            torch.default_generator.manual_seed(seed)
        size = list(targets[-1].shape) if on_samples and targets else None
        made = _call_in_any_type(call, tensors, size)
    except (RuntimeError, IndexError, TypeError, ValueError):
        return None
    finally:
        if state is not None:
            torch.set_rng_state(state)
    stored = []
    for target, result in zip(targets, made, strict=False):
        matches = target is not None and result is not None and not result.is_nested
        if matches := matches and (on_samples or result.shape == target.shape):
            target.copy_(result)
        stored.append(matches)
    for tensor in (*targets, *(tensors[place] for place in written)) if must_be_finite else ():
        if tensor is not None and tensor.is_floating_point() and tensor.element_size() > 1:
            tensor.nan_to_num_(0, _LARGE, -_LARGE)
    return stored + [False] * (len(targets) - len(stored))


def answer(call: Call, inputs: Sequence[View]) -> Any:
    return _call(call, [_tensor(view) for view in inputs])[0]


def length_of(call: Call, inputs: Sequence[View], dimension: int) -> int:
    tensors = [_tensor(view) for view in inputs]
    if call[0].overloadpacket is torch.ops.aten.nonzero:
        return int(tensors[0].count_nonzero())
    result = _call(call, tensors)[0]
    return int(result.size(dimension if result.dim() > 1 else 0))


def copy(tensor: Any, view: View) -> None:
    tensor.data.copy_(_tensor(view))


def store_numbers(view: View, doubles: memoryview) -> None:
    tensor, numbers = _tensor(view), torch.frombuffer(doubles, dtype=torch.float64)
    if tensor.is_floating_point():
        limit = torch.finfo(tensor.dtype).max
        numbers = numbers.clamp(-limit, limit)
    tensor.copy_(numbers)


def mean_of(view: View) -> float:
    return float(_tensor(view).real.double().mean())


def without_gaps(tensor: Any) -> Any:
    return tensor.detach().contiguous()
