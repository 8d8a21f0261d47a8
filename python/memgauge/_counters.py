"""Reads frameworks' own counters: to check the hooks, and in their place where there are none."""

from __future__ import annotations

from memgauge import _core, _facts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class TorchCuda:
    def __init__(self, torch: Any, attachment: _core.Attachment) -> None:
        self._cuda = torch.cuda
        self._attachment = attachment
        self._known: set[str] = set()

    def refresh(self, reset_peaks: bool) -> bool:
        """Returns whether the counters must be read at every stage edge and step."""
        if not self._cuda.is_initialized():
            return False
        polled = self._attachment.gpu != "full"
        for index in range(self._cuda.device_count()):
            device = f"cuda:{index}"
            if device not in self._known:
                self._introduce(device, index)
            mark = _core.change_mark()
            stats = self._cuda.memory_stats_as_nested_dict(index)
            allocated, reserved = stats["allocated_bytes"]["all"], stats["reserved_bytes"]["all"]
            if _core.take_counters(
                device,
                mark,
                allocated["current"],
                reserved["current"],
                allocated["peak"],
                reserved["peak"],
                stats["num_alloc_retries"],
                stats["num_ooms"],
            ):
                polled = True
                if reset_peaks and reserved["peak"]:
                    self._cuda.reset_peak_memory_stats(index)
                    _core.peak_counter_was_reset(device)
        return polled

    def _introduce(self, device: str, index: int) -> None:
        self._known.add(device)
        properties = self._cuda.get_device_properties(index)
        _facts.note("name", properties.name, device)
        _facts.note("capacity", str(properties.total_memory), device)
        reason = self._attachment.gpu_reason
        if self._attachment.gpu == "none":
            _core.use_counters(device)
            _facts.note("notice.fallback", f"GPU figures come from PyTorch's counters: {reason}")
        elif self._attachment.gpu == "basic":
            _facts.note(
                "estimate.requests", f"requests and segments are not seen: {reason}", device
            )


_backends: list[TorchCuda] = []
_polling = False


def add(backend: TorchCuda) -> None:
    _backends.append(backend)


def refresh(reset_peaks: bool = False) -> None:
    global _polling  # noqa: PLW0603
    polling = False
    for backend in _backends:
        try:
            polling |= backend.refresh(reset_peaks)
        except Exception as error:
            message = f"GPU counters could not be read, so figures may be missing: {error!a}"
            _core.warn_once("counters", message)
            _facts.note("notice.counters", message)
    _polling = polling


def refresh_if_due(reset_peaks: bool = False) -> None:
    if _polling or _core.take_counters_are_due():
        refresh(reset_peaks)
