"""Times the same work with and without memgauge, interleaved, and prints the ratios."""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

MEMGAUGE = [sys.executable, "-m", "memgauge"]
ROUNDS = 5


def seconds_per_call(work: Callable[[], object], calls: int) -> float:
    """The fastest of several batches, which is the one least disturbed by the machine."""
    batches = []
    for _ in range(9):
        start = time.perf_counter()
        for _ in range(calls):
            work()
        batches.append((time.perf_counter() - start) / calls)
    return min(batches)


def at_depth(depth: int, work: Callable[[], float]) -> float:
    return at_depth(depth - 1, work) if depth else work()


def measure(history: bool) -> dict[str, float]:
    import torch

    sys.path.append(str(Path(__file__).parents[1] / "examples"))
    from tiny_gpt import GPT, loss_on_batch

    torch.set_num_threads(1)
    torch.cuda.init()
    if history:
        torch.cuda.memory._record_memory_history(stacks="python", max_entries=100_000)

    def step_time(device: str, calls: int) -> float:
        model, text = GPT(100, context=96).to(device), torch.randint(100, (10_000,))
        optimizer = torch.optim.AdamW(model.parameters())

        def step() -> None:
            loss_on_batch(model, text, 4).backward()
            optimizer.step()
            optimizer.zero_grad()

        return seconds_per_call(step, calls)

    gpu = torch.device("cuda:0")
    return {
        "Allocate and free, 30 frames deep": at_depth(
            25, lambda: seconds_per_call(lambda: torch.empty(64, device=gpu), 20_000)
        ),
        "Small GPT step, virtual GPU": step_time("cuda", 30),
        "Small GPT step, CPU": step_time("cpu", 5),
    }


def run_once(variant: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        watcher = [*MEMGAUGE, "run", "-o", folder] if variant == "memgauge run" else []
        command = [*MEMGAUGE, "emulate", *watcher, sys.executable, __file__, variant]
        return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def main() -> None:
    variants = ["alone", "memgauge run", "_record_memory_history"]
    rounds = [{variant: run_once(variant) for variant in variants} for _ in range(ROUNDS)]
    for work in rounds[0]["alone"]:
        print(work)
        alone = statistics.median(each["alone"][work] for each in rounds)
        for variant in variants:
            times = sorted(each[variant][work] * 1e6 for each in rounds)
            middle = statistics.median(times)
            spread = f"({times[0]:.2f} to {times[-1]:.2f})"
            print(f"  {variant:24}{middle:10.2f} µs {spread:26}{middle / 1e6 / alone:6.3f}x")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(measure(history=sys.argv[1] == "_record_memory_history")))
    else:
        main()
