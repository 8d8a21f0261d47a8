"""`memgauge.clear_tracebacks` and `memgauge.clear_outputs`."""

from __future__ import annotations

import sys

from memgauge import _core, _tensors

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_HAS_LOCAL_VARIABLES = 1  # inspect.CO_OPTIMIZED


class _Freed(int):
    """A number of bytes that a notebook shows as a sentence."""

    def _repr_pretty_(self, printer: Any, _is_cycle: bool) -> None:
        printer.text(f"freed {_core.format_size(int(self))}")


def clear_tracebacks() -> int:
    """Free what the tracebacks of old exceptions keep alive. Returns the bytes of those tensors.

    Variables and a notebook's outputs stay as they are. `%debug` then has no error to show.
    """
    before = _list_all()
    _clear_finished_frames()
    _forget_last_error()
    # The rest is in a function's closure, which a cleared frame keeps, or in a cycle.
    if (freed := _freed_since(before)) < sum(each.in_tracebacks for each in before):
        _detach_tracebacks()
        freed = _collect(before)
    return freed


def clear_outputs() -> int:
    """Free the values that IPython keeps of earlier cells: `Out`, `_7`, `_`, `__` and `___`.

    Returns the bytes of their tensors. IPython's own `%reset out` keeps the last three.
    """
    if (shell := _shell()) is None:
        return 0
    before = _list_all()
    variables, hidden = shell.user_ns, shell.user_ns_hidden
    for name in [each for each in hidden if each[:1] == "_" and not each.strip("_0123456789")]:
        # The user may have given one of these names to a variable.
        if variables.get(name) is hidden.pop(name):
            variables.pop(name, None)
    variables.get("_oh", {}).clear()
    shell.displayhook._ = shell.displayhook.__ = shell.displayhook.___ = ""
    if shell.last_execution_result is not None:
        shell.last_execution_result.result = None
    freed = _freed_since(before)
    return _collect(before) if freed < sum(each.in_outputs for each in before) else freed


def _shell() -> Any:
    return getattr(sys.modules.get("memgauge._ipython"), "shell", None)


def _list_all() -> list[_tensors.TensorRows]:
    return [_tensors.tensors(device) for device in _tensors.used_devices()]


def _freed_since(before: list[_tensors.TensorRows]) -> int:
    then, now = (sum(row.bytes for rows in each for row in rows) for each in (before, _list_all()))
    return _Freed(max(then - now, 0))


def _collect(before: list[_tensors.TensorRows]) -> int:
    import gc

    gc.collect()
    return _freed_since(before)


def _clear_finished_frames() -> None:
    import contextlib
    import gc
    import types

    resumable = {
        types.GeneratorType: "gi_frame",
        types.CoroutineType: "cr_frame",
        types.AsyncGeneratorType: "ag_frame",
    }
    objects = gc.get_objects()
    # Clearing the frame of a generator would close it.
    suspended = {
        getattr(each, resumable[type(each)]) for each in objects if type(each) in resumable
    }
    frames = {each.tb_frame for each in objects if type(each) is types.TracebackType}
    for frame in frames - suspended:
        with contextlib.suppress(RuntimeError):  # It is running.
            frame.clear()
            # Before Python 3.13, showing a traceback leaves a copy of the variables in its frames.
            if sys.version_info < (3, 13) and frame.f_code.co_flags & _HAS_LOCAL_VARIABLES:
                frame.f_locals.clear()


def _forget_last_error() -> None:
    for name in ("last_exc", "last_type", "last_value", "last_traceback"):
        vars(sys).pop(name, None)
    if (shell := _shell()) is not None:
        shell.InteractiveTB.tb = None
        if shell.last_execution_result is not None:
            shell.last_execution_result.error_in_exec = None


def _detach_tracebacks() -> None:
    import gc

    in_hand = [
        each[1] if isinstance(each, tuple) else each for each in sys._current_exceptions().values()
    ]
    for each in gc.get_objects():
        if issubclass(type(each), BaseException) and not any(each is it for it in in_hand):
            BaseException.with_traceback(each, None)
