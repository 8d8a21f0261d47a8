"""Puts the operator layer's dispatch mode on every thread."""

from __future__ import annotations

import threading
import types
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import (
    TorchDispatchMode,
    _get_current_dispatch_mode,
    _pop_mode_temporarily,
)

from memgauge import _core, _metadata
from memgauge_startup.imports import when_imported
from memgauge_startup.patching import replace


class _Mode(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True


_mode = _Mode()


def start(dispatch: Callable[..., Any]) -> None:
    """`dispatch` is native, so that it adds no frame to stacks or tracebacks."""
    _mode.__torch_dispatch__ = types.MethodType(dispatch, _mode)
    # A mode belongs to one thread.
    replace(threading.Thread, "_bootstrap_inner", with_mode)
    replace(torch.Tensor, "__new__", _without_mode)
    if not hasattr(TorchDispatchMode, "supports_higher_order_operators"):
        replace(torch._ops.HigherOrderOperator, "dispatch", _let_through)
    if not hasattr(TorchDispatchMode, "ignore_compile_internals"):
        when_imported("torch._dynamo.guards", _keep_guards_valid)
    replace(torch.cuda.CUDAGraph, "capture_begin", _noting_unseen_kernels)
    when_imported("triton.compiler.compiler", _watch_triton)
    when_imported("torch._inductor.graph", _watch_inductor)
    # Not `with _mode`: that sets flags by which an older `torch.compile` compiles nothing.
    torch._C._push_on_torch_dispatch_stack(_mode)
    try:
        torch.empty(0).as_subclass(torch.nn.Parameter)
    except RuntimeError:
        replace(torch.Tensor, "as_subclass", _without_mode)


def start_describing() -> None:
    """For `run --operators`, where no values need to be made up."""
    if not _core.hide_dispatch_mode():
        notice = "with --operators, this PyTorch makes some copies that it otherwise avoids"
        _metadata.note("notice.operators", notice)
    start(_core.OperatorLog(torch).dispatch)


def with_mode(function: Any, /, *a: Any, **k: Any) -> Any:
    torch._C._push_on_torch_dispatch_stack(_mode)
    try:
        return function(*a, **k)
    finally:
        torch._C._pop_torch_dispatch_stack(None)


def _without_mode(function: Any, /, *a: Any, **k: Any) -> Any:
    """A tensor that a mode has seen is a plain `Tensor` for good, and cannot become a subclass."""
    if _get_current_dispatch_mode() is not _mode:
        return function(*a, **k)
    with _pop_mode_temporarily():
        return function(*a, **k)


def _noting_unseen_kernels(function: Any, /, *a: Any, **k: Any) -> Any:
    """Such kernels read tensors without passing the mode."""
    _metadata.note("unseen_kernels", "1")
    return function(*a, **k)


def _watch_triton(compiler: Any) -> None:
    replace(compiler.CompiledKernel, "__init__", _noting_unseen_kernels)


def _watch_inductor(graph: Any) -> None:
    replace(graph.GraphLowering, "__init__", _noting_unseen_kernels)


def _keep_guards_valid(guards: Any) -> None:
    """Guards that are made with the mode off fail with it on, and so each call would compile."""
    replace(guards.CheckFunctionManager, "__init__", with_mode)


def _let_through(dispatch: Any, operator: Any, /, *a: Any, **k: Any) -> Any:
    """For operators such as `flex_attention`, which refuse a mode that they have no rule for."""
    operator.python_key_table.setdefault(_Mode, lambda _, *a, **k: operator(*a, **k))
    return dispatch(operator, *a, **k)
