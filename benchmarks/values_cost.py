"""What the operator layer adds to three training steps of Llama 7B on the virtual GPU."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 5
MEMGAUGE = [sys.executable, "-m", "memgauge"]
JOB = [str(Path(__file__).parents[1] / "tests/python/programs/large_models.py"), "llama_7b"]


def measure(options: list[str]) -> tuple[float, float, float]:
    """Seconds, peak resident MiB, and peak allocated MiB on the GPU."""
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        command = [*MEMGAUGE, "emulate", *options, *MEMGAUGE, "run", "-o", folder, *JOB]
        subprocess.run(command, check=True, capture_output=True)
        seconds = time.perf_counter() - started
        report = json.loads(subprocess.check_output([*MEMGAUGE, "report", folder, "--json"]))
    (process,) = report["processes"]
    peak = max(device["peak_allocated"] for device in process["devices"])
    return seconds, process["peak_rss"] / 2**20, peak / 2**20


rounds = [(measure([]), measure(["--values"])) for _ in range(ROUNDS)]
for place, name in enumerate(("Seconds", "Resident MiB", "GPU peak MiB")):
    plain, valued = (statistics.median(pair[side][place] for pair in rounds) for side in (0, 1))
    print(f"{name}: {plain:,.1f} without values, {valued:,.1f} with; {valued / plain:.3f} times")
