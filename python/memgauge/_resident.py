"""In the portable build, host memory is read by psutil, at steps and while a stage is open."""

from __future__ import annotations

import sys

from memgauge import _core


def offer() -> None:
    try:
        import psutil

        process, machine = psutil.Process().memory_info(), psutil.virtual_memory()
        highest = getattr(process, "peak_wset", None) or _highest_resident()
        _core.offer_memory(process.rss, highest, machine.total, machine.available)
        _core.read("host")  # This takes it into the ledger.
    except Exception as error:
        _core.warn_once("psutil", f"host memory cannot be read: {error!a}")


def _highest_resident() -> int:
    import resource

    highest = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return highest if sys.platform == "darwin" else highest * 1024
