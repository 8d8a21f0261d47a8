"""`MemUsageMonitor`, in SD.Next's form and in AUTOMATIC1111's."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import memgauge
from memgauge import _backends, _core
from memgauge.integrations._watch import Watch

_MIB = 1 << 20
_GIB = 1 << 30


class MemUsageMonitor:
    """SD.Next's monitor, or when it is given `opts`, AUTOMATIC1111's."""

    _retries_at_reset = 0
    _ooms_at_reset = 0

    def __new__(cls, name: str = "", device: Any = None, opts: Any = None) -> MemUsageMonitor:
        if opts is None or issubclass(cls, Automatic1111Monitor):
            return super().__new__(cls)
        if cls is MemUsageMonitor:
            return super().__new__(Automatic1111Monitor)
        return super().__new__(type(cls.__name__, (cls, Automatic1111Monitor), {}))

    def __init__(self, name: str, device: Any, opts: Any = None) -> None:
        self.name = name
        self.device = device
        self.opts = opts
        self.data: defaultdict[str, int] = defaultdict(int)
        self.disabled = not _exists(str(device))
        self._watch = None if self.disabled else Watch()

    def cuda_mem_get_info(self) -> tuple[int, int]:
        """Free and total bytes; zeros if they are unknown."""
        if self.disabled:
            return 0, 0
        reading = memgauge.read(self.device)
        free = reading.free
        return (0, 0) if free is None or reading.total is None else (free, reading.total)

    def reset(self) -> None:
        if self.disabled:
            return
        self._watch = Watch()
        with self._surviving_errors():
            reading = memgauge.read(self.device)
            self._retries_at_reset, self._ooms_at_reset = reading.retries, reading.ooms
        self.data.update(retries=0, oom=0)

    def read(self) -> defaultdict[str, int]:
        """Refreshes and returns `data` itself. After an error it holds the last good figures."""
        if self.disabled:
            return self.data
        if self.opts is None:  # SD.Next pops these two, and needs them back even after an error.
            self.data.setdefault("retries", 0)
            self.data.setdefault("oom", 0)
        with self._surviving_errors():
            self._watch = self._watch or Watch()
            reading, since_reset = memgauge.read(self.device), self._watch.peek()[self.device]
            self.data.update(
                active=reading.active,
                active_peak=since_reset.peak_active,
                reserved=reading.reserved or 0,
                reserved_peak=since_reset.peak_reserved or 0,
            )
            free, total = self.cuda_mem_get_info()
            if total or "total" not in self.data:
                self.data.update(free=free, total=total)
            self._add_figures(reading)
        return self.data

    @contextlib.contextmanager
    def _surviving_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            _core.warn_once("webui", f"{self.name} could not read the device this time: {error!a}")

    def _add_figures(self, reading: memgauge.Reading) -> None:
        self.data["retries"] = reading.retries - self._retries_at_reset
        self.data["oom"] = reading.ooms - self._ooms_at_reset
        self.data["used"] = self.data["total"] - self.data["free"]

    def summary(self) -> str:
        data = self.read()
        gpu = ram = ""
        peak = max(data.get(key, 0) for key in ("active_peak", "reserved_peak", "used")) // _MIB
        if peak:
            total = data.get("total", 0) // _MIB
            gpu = f"| GPU {peak} MB" + (f" {round(100 * peak / total)}%" if total else "")
            if data["retries"] or data["oom"]:
                gpu += f" | retries {data['retries']} oom {data['oom']}"
        used, installed = _ram_in_gib()
        if used:
            ram = f"| RAM {used} GB" + (f" {round(100 * used / installed)}%" if installed else "")
        return f"{gpu} {ram}"


def _exists(device: str) -> bool:
    kind, _, index = device.partition(":")
    backend = _backends.BY_KIND.get(kind)
    if not (isinstance(backend, _backends.TorchBackend) and backend.is_available()):
        return False
    return index in ("", "0") or int(index) < int(backend.module.device_count())


def _ram_in_gib() -> tuple[float, float]:
    """The host application's own figures if it has them, so that its pages agree."""
    if ram_stats := getattr(sys.modules.get("modules.memstats"), "ram_stats", None):
        stats = ram_stats()
        return stats.get("used", 0), stats.get("total", 0)
    host = memgauge.read("host")
    return round(host.allocated / _GIB, 2), (host.total or 0) / _GIB


class Automatic1111Monitor(MemUsageMonitor, threading.Thread):
    """Its thread polls only for what other processes take; this process's peaks are counted."""

    def __init__(self, name: str, device: Any, opts: Any = None) -> None:
        threading.Thread.__init__(self, daemon=True)
        super().__init__(name, device, opts)
        self.run_flag = threading.Event()
        self._most_used = 0

    def run(self) -> None:
        while not self.disabled and self.run_flag.wait():
            rate = self.opts.memmon_poll_rate
            if rate > 0:
                free, total = self.cuda_mem_get_info()
                self._most_used = max(self._most_used, total - free)
            time.sleep(1 / rate if rate > 0 else 0.1)

    def monitor(self) -> None:
        if not self.disabled:
            self._watch = Watch()
        self.data.clear()
        self._most_used = 0
        self.run_flag.set()

    def stop(self) -> defaultdict[str, int]:
        self.run_flag.clear()
        return self.read()

    def _add_figures(self, reading: memgauge.Reading) -> None:
        data = self.data
        # Polls can miss our own spike, so add it to what everybody else holds now.
        at_our_peak = data["total"] - data["free"] - data["reserved"] + data["reserved_peak"]
        data["system_peak"] = min(max(self._most_used, at_our_peak), data["total"])
        data["min_free"] = data["total"] - data["system_peak"]

    def dump_debug(self) -> None:
        print(self, "recorded data:")
        for name, size in self.read().items():
            print(name, -(size // -_MIB))
        if not self.disabled and str(self.device).startswith("cuda"):
            print(sys.modules["torch"].cuda.memory_summary(self.device))
