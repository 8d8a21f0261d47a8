"""The part of the pytest plugin that every run loads. It imports memgauge only for a test that
is to be measured."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import pytest

MARKERS = {
    "memory_limit": "(size, device=None): fail if the test's own tensors ever take more",
    "no_tensor_leaks": "(allow=0, device=None): fail if the test leaves tensors behind",
}
_MOST_LISTED = 10


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("memgauge").addoption(
        "--memgauge", action="store_true", help="List the tests whose tensors take the most memory."
    )


def pytest_configure(config: pytest.Config) -> None:
    for name, description in MARKERS.items():
        config.addinivalue_line("markers", name + description)
    if config.getoption("memgauge"):
        config.pluginmanager.register(_Listing(), "memgauge-listing")


def pytest_collection_finish(session: pytest.Session) -> None:
    if session.config.getoption("memgauge") or any(map(_is_marked, session.items)):
        # Not as a decorator: an old pytest would refuse it, and so fail runs that measure nothing.
        try:
            pytest.hookimpl(wrapper=True, trylast=True)(_Measuring.pytest_runtest_call)
        except TypeError:
            raise pytest.UsageError(
                "memgauge needs a newer pytest: pip install -U pytest pluggy"
            ) from None
        session.config.pluginmanager.register(_Measuring(), "memgauge-measuring")


def _is_marked(item: pytest.Item) -> bool:
    return any(marker.name in MARKERS for marker in item.iter_markers())


class _Measuring:
    """Only in a run that has something to measure."""

    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        if not (_is_marked(item) or item.config.getoption("memgauge")):
            return (yield)
        from memgauge.integrations.pytest import measuring

        with measuring(item):
            return (yield)


class _Listing:
    """`--memgauge`. The figures come in the tests' reports, which xdist passes on."""

    def __init__(self) -> None:
        self._peaks: list[tuple[int, str, str, str]] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for name, peaks in report.user_properties if report.when == "call" else ():
            if name == "memgauge" and isinstance(peaks, list):
                self._peaks += [
                    (peak, device, report.nodeid, place) for device, peak, place in peaks
                ]

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        from memgauge._core import format_size
        from memgauge.render.text import printable

        terminalreporter.section("memgauge: the tests whose own tensors took the most memory")
        for on_cpu in (False, True):
            peaks = (each for each in self._peaks if (each[1] == "cpu") == on_cpu)
            for peak, device, test, place in sorted(peaks, reverse=True)[:_MOST_LISTED]:
                most = f"  (most at {place})" if place else ""
                terminalreporter.line(
                    printable(f"{format_size(peak):>10}  {device:7} {test}{most}")
                )
        if not self._peaks:
            terminalreporter.line("no test allocated a tensor")
