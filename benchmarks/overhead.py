"""Times the same work alone, under memgauge and under its peers, and prints the ratios.

Each has a process of its own, and they take turns in short batches, so that a slow moment of the
machine meets all alike. A ratio is the median of the turns' ratios. A second process that works
alone is the control: its distance from 1 shows what this run can resolve.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

MEMGAUGE = [sys.executable, "-m", "memgauge"]
OURS = "memgauge run"
CONTROL = "alone again"
HISTORY = "_record_memory_history"
PEERS = [HISTORY, "torch.profiler", "MemTracker", "TrainerMemoryTracker", "memray", "Stormlog"]
WALL, PROGRAM, BACKGROUND = range(3)
# By watcher and workload: for each round, each turn's seconds by those three clocks.
Rounds = list[list[list[float]]]
Samples = dict[tuple[str, str], Rounds]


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
    for job in jobs:
        into.setdefault(job, []).append([])
    for turn in range(-2, turns):  # Two warm up.
        for watcher, workload in random.sample(jobs, len(jobs)):
            process = workers[watcher]
            assert process.stdin
            assert process.stdout
            process.stdin.write(f"{workload}\n")
            answer = process.stdout.readline()
            if answer and turn >= 0:
                into[watcher, workload][-1].append(json.loads(answer))


def compare(
    first: Rounds,
    second: Rounds,
    figure: Callable[[list[float], list[float]], float],
    digits: int = 3,
) -> str:
    """The median of a figure over pairs of turns, and its 95% interval by the bootstrap. Whole
    rounds are drawn too, because each process has a speed of its own."""
    rounds = [list(map(figure, *pair)) for pair in zip(first, second, strict=True)]
    draws = [
        statistics.median(
            value
            for turns in random.choices(rounds, k=len(rounds))
            for value in random.choices(turns, k=len(turns))
        )
        for _ in range(1000)
    ]
    low, *_, high = statistics.quantiles(draws, n=40)
    middle = statistics.median(value for turns in rounds for value in turns)
    return f"{middle:,.{digits}f} ({low:,.{digits}f} to {high:,.{digits}f})"


def wall_ratio(turn: list[float], other: list[float]) -> float:
    return turn[WALL] / other[WALL]


def median_seconds(rounds: Rounds) -> float:
    return statistics.median(turn[WALL] for turns in rounds for turn in turns)


def print_workload(samples: Samples, workload: str) -> None:
    figures = (
        wall_ratio,
        lambda turn, alone: turn[PROGRAM] / alone[PROGRAM],
        lambda turn, alone: turn[BACKGROUND] / alone[WALL],
    )
    for (watcher, name), rounds in samples.items():
        if name == workload and watcher != "alone" and all(rounds):
            cells = (compare(rounds, samples["alone", name], figure) for figure in figures)
            print(f"  {watcher:24}" + "".join(f"{cell:28}" for cell in cells))


def print_results(close: Samples, far: Samples) -> None:
    """memgauge's nearest rival takes as many turns as it does; the slower peers take fewer."""
    print("Medians, and in brackets their 95% intervals.\n")
    titles = {
        "allocations": "100 allocations and frees, 30 frames deep, virtual GPU",
        "gpt2": "GPT-2 step, virtual GPU",
        "cpu": "Small GPT step, CPU",
    }
    for workload, title in titles.items():
        print(f"{title}: {median_seconds(close['alone', workload]) * 1e3:.3f} ms alone")
        print(f"  {'':24}{'times as long':28}{'by its own CPU time':28}memgauge's share of a core")
        print_workload(close, workload)
        if ("alone", workload) in far:
            print("  In the fewer turns of the slower peers:")
            print_workload(far, workload)

    print("\nAdded ns for each allocation and its free")
    for watcher in (OURS, HISTORY):
        both = close[watcher, "allocations"], close["alone", "allocations"]
        print(f"  {watcher:24}{compare(*both, lambda a, b: (a[WALL] - b[WALL]) * 1e7, 0)}")

    print("\nTwo threads against one, for the same allocations")
    for watcher in ("alone", OURS):
        two, one = close[watcher, "two threads"], close[watcher, "one thread"]
        print(f"  {watcher:24}{compare(two, one, wall_ratio)}")

    for ours, theirs in (("memgauge.read", "memory_stats"), ("memgauge.stage", "start and stop")):
        faster = compare(close["alone", theirs], close[OURS, ours], wall_ratio, 0)
        seconds = median_seconds(close[OURS, ours])
        print(f"\n{ours}: {seconds * 1e6:.2f} µs, {faster} times as fast as {theirs}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10, help="sets of new processes")
    parser.add_argument("--turns", type=int, default=16, help="in each round")
    parser.add_argument("--no-slow-peers", action="store_true")
    options = parser.parse_args()
    close: Samples = {}
    far: Samples = {}
    for number in range(options.rounds):
        with contextlib.ExitStack() as stack:
            names = ("alone", OURS, CONTROL, HISTORY)
            workers = {name: stack.enter_context(worker(name)) for name in names}
            for workload, count in (("allocations", 4), ("gpt2", 4), ("cpu", 3)):
                jobs = [(each, workload) for each in names[:count]]
                take_turns(workers, jobs, options.turns, close)
            for workload in ("one thread", "two threads"):
                jobs = [(each, workload) for each in names[:2]]
                take_turns(workers, jobs, options.turns // 4, close)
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
