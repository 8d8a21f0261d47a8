"""Measures one test, for the markers and for `pytest --memgauge`."""

from __future__ import annotations

import contextlib
import gc
import json
import logging
import re
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

from memgauge import _backends, _core, _counters, _metadata
from memgauge._core import format_size as size
from memgauge._devices import device_name
from memgauge._report_data import Line, Tensors
from memgauge.render.display import Display, Table
from memgauge.render.displays import live_source, tensor_table
from memgauge.render.text import location

try:
    import pytest
except ImportError:
    raise _core.Error("the pytest plugin needs pytest: pip install pytest") from None

_MOST_LINES = 5


class _Limit(NamedTuple):
    """What a marker asks for. `device` may be a kind, such as "cuda", or None."""

    bytes: int
    device: str | None

    def covers(self, device: str) -> bool:
        return self.device in (None, device, device.partition(":")[0])


def _fail(message: str) -> NoReturn:
    pytest.fail(message, pytrace=False)


def _limit(size: object, device: object = None) -> _Limit:
    if isinstance(size, bool) or not isinstance(size, (int, str)):
        raise ValueError(f"{size!r} is not a size; write one like '2GiB'")
    number = size if isinstance(size, int) else _core.parse_size(_metadata.encodable(size))
    if number < 0:
        raise ValueError("a size cannot be negative")
    name = (
        None
        if device is None
        else str(device)
        if str(device) in _backends.BY_KIND
        else device_name(device)
    )
    if name == "host":
        raise ValueError("only tensors are counted; for those in host memory, write device='cpu'")
    return _Limit(number, name)


def memory_limit(size: object, device: object = None) -> _Limit:
    return _limit(size, device)


def no_tensor_leaks(allow: object = 0, device: object = None) -> _Limit:
    return _limit(allow, device)


def _read_markers(item: pytest.Item, reader: Any) -> list[_Limit]:
    """For each device, the marker that is closest to the test."""
    limits: dict[str | None, _Limit] = {}
    # pytest lists a function's markers before those of its parameters.
    of_parameters = getattr(getattr(item, "callspec", None), "marks", [])
    for marker in [*of_parameters, *item.iter_markers()]:
        if marker.name != reader.__name__:
            continue
        try:
            limit = reader(*marker.args, **marker.kwargs)
        except (TypeError, ValueError, _core.Error) as error:
            problem = f"{marker.name}: {str(error).removeprefix(f'{marker.name}() ')}"
        else:
            limits.setdefault(limit.device, limit)
            continue
        _fail(problem)
    return list(limits.values())


def _default_device() -> str:
    torch = sys.modules.get("torch")
    return "cuda" if torch is not None and torch.cuda.is_available() else "cpu"


def _lines_of(peak: _core.OwnPeak) -> list[Line]:
    return [Line(each) for each in json.loads(peak.lines_json()) if each["file"]]


def _check_limit(limit: _Limit, peaks: list[_core.OwnPeak]) -> None:
    limit = limit._replace(device=limit.device or _default_device())
    covered = [each for each in peaks if limit.covers(each.device)]
    if limit.device == "cpu" and _counters.attachment and not _counters.attachment.cpu_tensors:
        _fail("memory_limit: CPU tensors cannot be counted on this system")
    if not covered and limit.device != "cpu":
        _fail(
            f"memory_limit: the test allocated nothing on {limit.device}, so the limit checked "
            "nothing. To limit its CPU tensors, write device='cpu'"
        )
    for peak in covered:
        if peak.peak <= limit.bytes:
            continue
        rows = [
            (size(line.bytes), location(line) or "", live_source(line))
            for line in _lines_of(peak)[:_MOST_LINES]
        ]
        is_close = size(peak.peak) == size(limit.bytes)
        over = f"{size(peak.peak - limit.bytes)} over" if is_close else "over"
        _fail(
            f"memory_limit: the test's tensors peaked at {size(peak.peak)} on {peak.device}, "
            f"{over} its limit of {size(limit.bytes)}\n"
            + Display([Table((">At peak", "Made at", "Source"), rows)]).to_text()
        )


def _variables_around(item: Any) -> tuple[list[tuple[str, object]], set[str]]:
    """In the order in which they name a holder, and the names of those that end with the test."""
    definitions = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {})
    lasting = list(vars(item.module).items()) if getattr(item, "module", None) else []
    own = [("self", item.instance)] if getattr(item, "instance", None) is not None else []
    for name, value in getattr(item, "funcargs", {}).items():
        # pytest's own objects lead to every other fixture.
        if name in definitions and not type(value).__module__.startswith("_pytest"):
            (own if definitions[name][-1].scope == "function" else lasting).append((name, value))
    temporary = {name for name, _ in own}
    # The module has a fixture's function under the same name.
    lasting = [
        each for each in lasting if each[0] not in temporary and not each[0].startswith("__")
    ]
    return lasting + own, temporary


def _describe_leak(item: pytest.Item, limit: _Limit, own: _core.OwnAllocations) -> str | None:
    if any(each.left > limit.bytes for each in own.peaks()):
        gc.collect()
    variables, temporary = _variables_around(item)
    for peak in own.peaks():
        if peak.left <= limit.bytes or not limit.covers(peak.device) or peak.device == "pinned":
            continue
        found = json.loads(_core.list_live_tensors(peak.device, own, variables).rows_json())
        rows = [
            Tensors(each)
            for each in found
            if re.split(r"\W", each["holder"] or "")[0] not in temporary
        ]
        if (left := sum(each.bytes for each in rows)) > limit.bytes:
            holder = f", held by `{rows[0].holder}`" if rows[0].holder else ""
            table = Display([tensor_table(rows, _MOST_LINES, live_source)]).to_text()
            return f"no_tensor_leaks: the test left {size(left)} on {peak.device}{holder}\n{table}"
    return None


def _clean_up(item: Any) -> None:
    """Does now what pytest would do after the test. A failure any later would count as an error."""
    item.session._setupstate.teardown_exact(item.parent)
    for handler in logging.getLogger().handlers:
        # They keep the arguments of every message. The text is kept elsewhere.
        if type(handler).__module__ == "_pytest.logging":
            getattr(handler, "records", []).clear()


def _check_leaks(item: pytest.Item, limit: _Limit, own: _core.OwnAllocations) -> None:
    if limit.device not in (None, "cpu") and not any(limit.covers(p.device) for p in own.peaks()):
        _fail(
            f"no_tensor_leaks: the test allocated nothing on {limit.device}, so nothing was checked"
        )
    if _describe_leak(item, limit, own) is not None:
        _clean_up(item)
        if (leak := _describe_leak(item, limit, own)) is not None:
            _fail(leak)


@contextlib.contextmanager
def measuring(item: pytest.Item) -> Iterator[None]:
    """Around the test's own call, without its fixtures."""
    __tracebackhide__ = True
    limits, leak_limits = (_read_markers(item, each) for each in (memory_limit, no_tensor_leaks))
    _counters.stage_begins(reset_peaks=True)
    own = _core.watch_allocations()
    try:
        yield
        _counters.refresh(force=True)
        for limit in limits:
            _check_limit(limit, own.peaks())
        for limit in leak_limits:
            _check_leaks(item, limit, own)
    finally:
        _counters.stage_ended()
        if item.config.getoption("memgauge"):
            _counters.refresh(force=True)
            peaks = [
                [peak.device, peak.peak, next(map(location, _lines_of(peak)), None) or ""]
                for peak in own.peaks()
                if peak.device != "pinned"
            ]
            item.user_properties.append(("memgauge", peaks))
        del own  # A failure's traceback would keep it watching.
