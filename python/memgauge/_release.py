"""`memgauge.release_cache`. The core decides; this makes the framework's call."""

from __future__ import annotations

import os
import time

from memgauge import _backends, _core, _metadata
from memgauge._reading import Reading, read

POLICY_VARIABLE = "MEMGAUGE_RELEASE"


class Release:
    """`released` says whether a cache was emptied, and `reason` why or why not."""

    def __init__(self, released: bool, freed: int, seconds: float, reason: str) -> None:
        self.released = released
        self.freed = freed
        self.seconds = seconds
        self.reason = reason

    def __repr__(self) -> str:
        return f"Release({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


def check_when(when: str) -> None:
    if when not in ("pressure", "always"):
        raise ValueError(f"when must be 'pressure' or 'always', not {when!r}")


def release_cache(when: str = "pressure") -> Release:
    """Return the accelerator's cached memory to its driver, for others to use.

    Under "pressure", only when the device is nearly full and a worthwhile amount can be returned.
    Never during a graph capture, and never by initialising a device.
    """
    check_when(when)
    for backend in _backends.TORCH:
        if backend.has_cache and backend.started():
            return _release(backend, when == "pressure")
    return Release(False, 0, 0.0, "no accelerator with a cache is in use")


def _in_use(backend: _backends.TorchBackend) -> dict[int, Reading]:
    read(f"{backend.kind}:0")
    readings = {index: Reading(f"{backend.kind}:{index}") for index in backend.started()}
    return {index: reading for index, reading in readings.items() if reading.reserved}


def _release(backend: _backends.TorchBackend, only_under_pressure: bool) -> Release:
    before = _in_use(backend)
    if before and backend.is_capturing():
        return Release(False, 0, 0.0, "a graph is being captured")
    if only_under_pressure:
        decisions = [_core.decide_release(r.device, True, r.free) for r in before.values()]
    else:
        decisions = [_core.decide_release("", False, None)]
    wanted, reason = max(decisions, default=(False, "nothing is cached"))
    if not wanted:
        return Release(False, 0, 0.0, reason)
    start = time.perf_counter()
    backend.empty_cache(None if backend.current() in before else min(before, default=None))
    seconds = time.perf_counter() - start
    held = [sum(r.reserved or 0 for r in each.values()) for each in (before, _in_use(backend))]
    return Release(True, max(held[0] - held[1], 0), seconds, reason)


_after_each_step = os.environ.get(POLICY_VARIABLE) == "pressure"
_steps = _releases = _freed = 0
_last_refusal = ""


def after_step() -> None:
    """For `memgauge run --release pressure`."""
    global _steps, _releases, _freed, _last_refusal  # noqa: PLW0603
    if not _after_each_step:
        return
    try:
        release = release_cache("pressure")
    except Exception as error:
        _core.warn_once("release", f"cannot release the cache; the program goes on: {error!a}")
        return
    _steps, _releases, _freed = _steps + 1, _releases + release.released, _freed + release.freed
    _last_refusal = "" if release.released else f"; at the last step, {release.reason}"


def note_summary() -> None:
    if not (_after_each_step and any(backend.started() for backend in _backends.TORCH)):
        return
    summary = "acts after each step, but the job had no steps; call memgauge.step() in the loop"
    if _steps:
        freed = _core.format_size(_freed)
        summary = f"freed {freed} after {_releases} of {_steps} steps{_last_refusal}"
    _metadata.note("notice.release", f"--release pressure {summary}")
