"""Samples the workloads under `memgauge run` with `perf`, and prints what the hooks add.

Samples in the hooks and in the rest of the program are taken in the same seconds, so the machine's
changing speed cancels out. What the hooks cost other code through the caches is not seen.
"""

from __future__ import annotations

import collections
import re
import subprocess
import tempfile

import psutil
from overhead import OURS, Samples, take_turns, worker

PARTS = {
    "memgauge's code": r"/libmemgauge\.so|/memgauge/_core\.",
    "PyTorch's record_trace": r"::record_trace",
}


def sample(process: subprocess.Popen[str], workload: str) -> collections.Counter[str]:
    """Samples of the program's own threads, by part."""
    unused: Samples = {}
    take_turns({OURS: process}, [(OURS, workload)], 10, unused)
    children = psutil.Process(process.pid).children(recursive=True)
    pid = next(
        each.pid for each in reversed(children) if "workloads.py" in " ".join(each.cmdline())
    )
    with tempfile.NamedTemporaryFile() as file:
        record = ["perf", "record", "-q", "-e", "cpu-clock", "-F", "10000", "-p", str(pid)]
        with subprocess.Popen([*record, "-o", file.name, "--", "sleep", "3"]) as perf:
            while perf.poll() is None:
                take_turns({OURS: process}, [(OURS, workload)], 1, unused)
        script = ["perf", "script", "-i", file.name, "-F", "comm,ip,sym,dso"]
        lines = subprocess.check_output(script, text=True).splitlines()
    return collections.Counter(
        next((part for part, pattern in PARTS.items() if re.search(pattern, line)), "the rest")
        for line in lines
        if not line.lstrip().startswith("memgauge-")
    )


def main() -> None:
    with worker(OURS) as process:
        for workload in ("allocations", "gpt2"):
            runs = [sample(process, workload) for _ in range(3)]
            for part in PARTS:
                shares = ", ".join(f"{run[part] / run['the rest']:.2%}" for run in runs)
                print(f"{workload:12}{part:24}{shares}")


if __name__ == "__main__":
    main()
