"""Hands frameworks' counters to the core: to check the hooks, or in their place."""

from __future__ import annotations

import _thread
import os
import time

from memgauge import _backends, _core, _metadata, _resident

_SAMPLE_SECONDS = 0.005

# Set on attaching to PyTorch.
attachment: _core.Attachment | None = None

_introduced: set[str] = set()
# Back ends whose hooks see everything, so that their counters are read only as a check.
_hooked: set[str] = set()
_unreadable: set[str] = set()
# Keeps another thread's reading from coming between a reading and its reset.
_lock = _thread.RLock()
_open_stages = 0
_sampled: list[_backends.Backend] = []
_sampler_runs = False


def refresh(*, reset_peaks: bool = False, force: bool = False, kind: str | None = None) -> None:
    """`force` reads the counters of hooked devices even when no check is due."""
    if _core.is_portable and kind is None:
        _resident.offer()
    for backend in _backends.BY_KIND.values() if kind is None else (_backends.BY_KIND[kind],):
        if backend.kind in _hooked and not (_core.take_counters_are_due() or force):
            continue
        try:
            for index in backend.started():
                with _lock:
                    _refresh_device(backend, index, reset_peaks)
        except Exception as error:
            _note_failure(backend.kind, error)
        else:
            # A peak counter has kept what happened meanwhile.
            if backend.resets_peak:
                _take_back_failure(backend.kind)


def _note_failure(kind: str, error: Exception) -> None:
    # A pluggable allocator may have no counters. They only check the hooks, if those see it.
    if attachment is not None and kind == attachment.gpu_type and _core.change_mark() > 0:
        _take_back_failure(kind)
        return
    _unreadable.add(kind)
    _metadata.note_gap(kind, f"{kind}'s counters could not be read")
    _core.warn_once(kind, f"{kind}'s counters could not be read: {error!a}")


def _take_back_failure(kind: str) -> None:
    if kind in _unreadable:
        _unreadable.discard(kind)
        _metadata.note_gap(kind, "")


def _refresh_device(backend: _backends.Backend, index: int, reset_peak: bool) -> None:
    device = f"{backend.kind}:{index}"
    mark = _core.change_mark()
    if (counters := backend.read(index)) is None:
        return
    if device not in _introduced:
        _introduce(backend, index, counters)
    if not _core.take_counters(
        device,
        mark,
        counters.allocated,
        counters.reserved or 0,
        counters.peak_allocated,
        counters.peak_reserved,
        counters.retries,
        counters.ooms,
    ):
        return
    _hooked.discard(backend.kind)
    # An unused device has nothing to reset, and resetting might create a context on it.
    if reset_peak and backend.resets_peak and (counters.peak_allocated or counters.peak_reserved):
        backend.reset_peak(index)
        _core.peak_counter_was_reset(device)


def _introduce(backend: _backends.Backend, index: int, counters: _backends.Counters) -> None:
    device = f"{backend.kind}:{index}"
    _introduced.add(device)
    if counters.reserved is None:
        _metadata.note("unknown.reserved", f"{backend.kind} does not count a cache", device)
    if not backend.resets_peak:
        reason = f"{backend.kind} has no peak counter to reset, so stages' peaks are sampled"
        _metadata.note("estimate.stages", reason, device)
        if backend not in _sampled:
            _sampled.append(backend)
        _start_sampler()
    if attachment is None or backend.kind != attachment.gpu_type:
        _core.use_counters(device)
    elif attachment.gpu == "none":
        _core.use_counters(device)
        reason = attachment.gpu_reason
        _metadata.note("notice.fallback", f"GPU figures come from PyTorch's counters: {reason}")
    elif attachment.gpu == "basic":
        reason = attachment.gpu_reason
        _metadata.note("estimate.requests", f"requests and segments are not seen: {reason}", device)
    elif index == 0:
        _hooked.add(backend.kind)
    for key, value in backend.describe(index).items():
        if value is not None:
            _metadata.note(key, str(value), device)
    if isinstance(backend, _backends.TorchBackend):
        _core.watch_drivers()


def stage_begins(*, reset_peaks: bool) -> None:
    global _open_stages  # noqa: PLW0603
    refresh(reset_peaks=reset_peaks)
    with _lock:
        _open_stages += 1
        _start_sampler()


def stage_ended() -> None:
    global _open_stages  # noqa: PLW0603
    with _lock:
        _open_stages = max(_open_stages - 1, 0)


def _is_sampling_due() -> bool:
    return _open_stages > 0 and (_core.is_portable or bool(_sampled))


def _start_sampler() -> None:
    global _sampler_runs  # noqa: PLW0603
    if _is_sampling_due() and not _sampler_runs:
        _sampler_runs = True
        _thread.start_new_thread(_sample, ())


def _sample() -> None:
    global _sampler_runs  # noqa: PLW0603
    while True:
        time.sleep(_SAMPLE_SECONDS)
        with _lock:
            if not _is_sampling_due():
                _sampler_runs = False
                return
            if _core.is_portable:
                _resident.offer()
            for backend in _sampled:
                refresh(kind=backend.kind)


def stop_sampling() -> None:
    """A thread that is inside a framework when the interpreter ends can abort the process."""
    global _open_stages  # noqa: PLW0603
    with _lock:
        _open_stages = 0
        _sampled.clear()


def _forget_parent() -> None:
    """A forked child cannot use its parent's devices, or any lock that was held."""
    global _lock, _open_stages, _sampler_runs
    _lock, _open_stages, _sampler_runs = _thread.RLock(), 0, False
    for device in _introduced:
        kind = device.partition(":")[0]
        _backends.BY_KIND[kind].started = lambda: range(0)  # type: ignore[method-assign]
    _sampled.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent)
