"""Turns on the operator layer, which gives the virtual GPU its values. See docs/values.md."""

from __future__ import annotations

import sys
import threading
import types
from typing import Any

import torch
from torch.utils._python_dispatch import (
    TorchDispatchMode,
    _get_current_dispatch_mode,
    _pop_mode_temporarily,
)

from memgauge import _core
from memgauge_startup.dry_run import bytecode, cpu_kernels, torch_queries, weight_files
from memgauge_startup.dry_run.patching import replace
from memgauge_startup.imports import when_imported


class _Mode(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True


layer = _core.OperatorLayer.start(torch, cpu_kernels, torch_queries, bytecode.decode)
_mode = _Mode()
_mode.__torch_dispatch__ = types.MethodType(layer.dispatch, _mode)


def start() -> None:
    # A mode belongs to one thread, and `print` turns it off.
    replace(threading.Thread, "_bootstrap_inner", _with_mode)
    replace(torch._tensor_str, "_str_intern", _with_mode)
    replace(torch.Tensor, "__new__", _without_mode)
    weight_files.watch_mapping(torch, layer.add_weights_file)
    if not hasattr(TorchDispatchMode, "supports_higher_order_operators"):
        replace(torch._ops.HigherOrderOperator, "dispatch", _let_through)
    if not hasattr(TorchDispatchMode, "ignore_compile_internals"):
        when_imported("torch._dynamo.guards", _keep_guards_valid)
    sys.modules["torch.optim.optimizer"].register_optimizer_step_pre_hook(layer.check_gradients)
    # Not `with _mode`: that sets flags by which an older `torch.compile` compiles nothing.
    torch._C._push_on_torch_dispatch_stack(_mode)
    try:
        torch.empty(0).as_subclass(torch.nn.Parameter)
    except RuntimeError:
        replace(torch.Tensor, "as_subclass", _without_mode)


def _with_mode(function: Any, /, *a: Any, **k: Any) -> Any:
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


def _keep_guards_valid(guards: Any) -> None:
    """Guards that are made with the mode off fail with it on, and so each call would compile."""
    replace(guards.CheckFunctionManager, "__init__", _with_mode)


def _let_through(dispatch: Any, operator: Any, /, *a: Any, **k: Any) -> Any:
    """For operators such as `flex_attention`, which refuse a mode that they have no rule for."""
    operator.python_key_table.setdefault(_Mode, lambda _, *a, **k: operator(*a, **k))
    return dispatch(operator, *a, **k)
