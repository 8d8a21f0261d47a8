"""Times the same work alone, under memgauge and under its peers, and prints the ratios.

Each has a process of its own, and they take turns in short batches, so that a slow moment of the
machine meets all alike. A ratio is the median of the turns' ratios.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

MEMGAUGE = [sys.executable, "-m", "memgauge"]
OURS = "memgauge run"
HISTORY = "_record_memory_history"
PEERS = [HISTORY, "torch.profiler", "MemTracker", "TrainerMemoryTracker", "memray", "Stormlog"]
# By watcher and workload: each turn's seconds on the clock and of CPU time.
Samples = dict[tuple[str, str], list[list[float]]]


@contextlib.contextmanager
def worker(watcher: str) -> Iterator[subprocess.Popen[str]]:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        ours = [*MEMGAUGE, "run"] if watcher == OURS else []
        program = [sys.executable, str(Path(__file__).resolve().with_name("workloads.py")), watcher]
        command = [*MEMGAUGE, "emulate", "--allow-writes", *ours, *program]
        pipe = subprocess.PIPE
        with subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=log, text=True, bufsize=1, cwd=folder
        ) as process:
            yield process
        if process.returncode:
            log.seek(0)
            sys.exit(f"{watcher} failed:\n{log.read()}")


def take_turns(
    workers: dict[str, subprocess.Popen[str]],
    jobs: list[tuple[str, str]],
    turns: int,
    into: Samples,
) -> None:
    for turn in range(-1, turns):  # The first warms up.
        for watcher, workload in jobs[:: 1 if turn % 2 else -1]:
            process = workers[watcher]
            assert process.stdin
            assert process.stdout
            process.stdin.write(f"{workload}\n")
            answer = process.stdout.readline()
            if answer and turn >= 0:
                into.setdefault((watcher, workload), []).append(json.loads(answer))


def spread(values: list[float], digits: int = 3) -> str:
    low, middle, high = statistics.quantiles(values, n=4)
    return f"{middle:,.{digits}f} ({low:,.{digits}f} to {high:,.{digits}f})"


def ratios(above: list[list[float]], below: list[list[float]], clock: int = 0) -> list[float]:
    return [a[clock] / b[clock] for a, b in zip(above, below, strict=False)]


def print_results(close: Samples, far: Samples) -> None:
    """memgauge's nearest rival takes as many turns as it does; the slower peers take fewer."""
    print("Medians, and in brackets the middle half of the turns.\n")
    titles = {
        "allocations": "100 allocations and frees, 30 frames deep, virtual GPU",
        "gpt2": "GPT-2 step, virtual GPU",
        "cpu": "Small GPT step, CPU",
    }
    for workload, title in titles.items():
        alone = statistics.median(wall for wall, _ in close["alone", workload])
        print(
            f"{title}: {alone * 1e3:.3f} ms alone\n  {'':24}{'times as long':30}times the CPU time"
        )
        for samples in (close, far):
            if samples is far and ("alone", workload) in far:
                print("  In the fewer turns of the slower peers:")
            for (watcher, name), turns in samples.items():
                if name == workload and watcher != "alone":
                    both = [
                        spread(ratios(turns, samples["alone", name], clock)) for clock in (0, 1)
                    ]
                    print(f"  {watcher:24}{both[0]:30}{both[1]}")
    print("\nAdded ns of CPU time for each allocation and its free")
    for watcher in (OURS, HISTORY):
        pairs = zip(close[watcher, "allocations"], close["alone", "allocations"], strict=True)
        print(f"  {watcher:24}{spread([(a[1] - b[1]) * 1e7 for a, b in pairs], 0)}")
    print("\nTwo threads against one, for the same allocations")
    for watcher in ("alone", OURS):
        two, one = close[watcher, "two threads"], close[watcher, "one thread"]
        print(f"  {watcher:24}{spread(ratios(two, one))}")
    for ours, theirs in (("memgauge.read", "memory_stats"), ("memgauge.stage", "start and stop")):
        seconds = statistics.median(wall for wall, _ in close[OURS, ours])
        faster = spread(ratios(close["alone", theirs], close[OURS, ours]), 0)
        print(f"\n{ours}: {seconds * 1e6:.2f} µs, {faster} times as fast as {theirs}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="sets of new processes")
    parser.add_argument("--turns", type=int, default=15, help="in each round")
    parser.add_argument("--no-slow-peers", action="store_true")
    options = parser.parse_args()
    close: Samples = {}
    far: Samples = {}
    for number in range(options.rounds):
        with contextlib.ExitStack() as stack:
            workers = {name: stack.enter_context(worker(name)) for name in ("alone", OURS, HISTORY)}
            for workload in ("allocations", "gpt2", "cpu", "one thread", "two threads"):
                watchers = list(workers)[: 3 if workload in ("allocations", "gpt2") else 2]
                take_turns(workers, [(each, workload) for each in watchers], options.turns, close)
            take_turns(workers, [("alone", "memory_stats"), (OURS, "memgauge.read")], 3, close)
            take_turns(workers, [("alone", "start and stop"), (OURS, "memgauge.stage")], 3, close)
            if number > 0 or options.no_slow_peers:
                continue
            workers |= {name: stack.enter_context(worker(name)) for name in PEERS[1:]}
            for workload in ("gpt2", "cpu"):
                # memray does not see the GPU's allocator.
                peers = [each for each in PEERS[1:] if (each, workload) != ("memray", "gpt2")]
                take_turns(workers, [(each, workload) for each in ("alone", OURS, *peers)], 7, far)
    print_results(close, far)


if __name__ == "__main__":
    main()
