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


def measure(emulate_options: list[str], run_options: list[str]) -> tuple[float, float, float]:
    """Seconds, peak resident MiB, and peak allocated MiB on the GPU."""
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        run = [*MEMGAUGE, "run", *run_options, "-o", folder, *JOB]
        command = [*MEMGAUGE, "emulate", *emulate_options, *run]
        subprocess.run(command, check=True, capture_output=True)
        seconds = time.perf_counter() - started
        report = json.loads(subprocess.check_output([*MEMGAUGE, "report", folder, "--json"]))
    (process,) = report["processes"]
    peak = max(device["peak_allocated"] for device in process["devices"])
    return seconds, process["peak_rss"] / 2**20, peak / 2**20


WAYS = [([], []), (["--values"], []), ([], ["--operators"])]
rounds = [[measure(*way) for way in WAYS] for _ in range(ROUNDS)]
for place, name in enumerate(("Seconds", "Resident MiB", "GPU peak MiB")):
    plain, valued, described = (
        statistics.median(r[way][place] for r in rounds) for way in range(3)
    )
    print(
        f"{name}: {plain:,.1f} plain, {valued:,.1f} with values ({valued / plain:.3f} times), "
        f"{described:,.1f} with --operators ({described / plain:.3f} times)"
    )
