"""The work that overhead.py times, and the profilers that it is timed under.

Run as `workloads.py WATCHER`, it does one batch for each workload named on its input.
"""

from __future__ import annotations

import contextlib
import functools
import json
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from tiny_gpt import GPT, loss_on_batch

Work = Callable[[], object]
BATCH_SECONDS = 0.05
CORES = os.sched_getaffinity(0)


@contextlib.contextmanager
def watched_by(watcher: str, device: str) -> Iterator[Work]:
    """Starting and stopping are not timed, which is kind to the peers. Gives a step's end."""
    if watcher == "_record_memory_history":
        torch.cuda.memory._record_memory_history(stacks="python", max_entries=100_000)
        yield lambda: None
    elif watcher == "torch.profiler":
        only_host = [torch.profiler.ProfilerActivity.CPU]
        with torch.profiler.profile(activities=only_host, profile_memory=True, with_stack=True):
            yield lambda: None
    elif watcher == "MemTracker":
        from torch.distributed._tools.mem_tracker import MemTracker

        with (tracker := MemTracker()):
            yield tracker.reset_mod_stats
    elif watcher == "TrainerMemoryTracker":
        with hugging_face_stage():
            yield lambda: None
    elif watcher == "memray":
        import memray

        with memray.Tracker(destination=memray.FileDestination("memray.bin", overwrite=True)):
            yield lambda: None
    elif watcher == "Stormlog":
        from stormlog.cpu_profiler import CPUMemoryTracker
        from stormlog.tracker import MemoryTracker

        poller = CPUMemoryTracker() if device == "cpu" else MemoryTracker(device)
        poller.start_tracking()
        yield lambda: None
        poller.stop_tracking()
    else:
        yield lambda: None


@contextlib.contextmanager
def hugging_face_stage() -> Iterator[None]:
    from transformers.trainer_utils import TrainerMemoryTracker

    tracker = TrainerMemoryTracker()
    tracker.derive_stage = lambda: "train"
    tracker.start()
    yield
    tracker.stop("train")


def training(model: torch.nn.Module, loss: Callable[[], torch.Tensor]) -> Work:
    optimizer = torch.optim.AdamW(model.parameters())

    def step() -> None:
        loss().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def gpt2_step() -> Work:
    from transformers import GPT2Config, GPT2LMHeadModel

    with torch.device("cuda"):
        model, tokens = GPT2LMHeadModel(GPT2Config()), torch.zeros(4, 512, dtype=torch.long)
    return training(model, lambda: model(tokens, labels=tokens).loss)


def cpu_step() -> Work:
    model, text = GPT(100, context=96), torch.randint(100, (10_000,))
    return training(model, lambda: loss_on_batch(model, text, 4))


def hundred_allocations() -> Work:
    gpu = torch.device("cuda:0")

    def at_depth(frames: int) -> None:
        if frames:
            return at_depth(frames - 1)
        for _ in range(100):
            torch.empty(64, device=gpu)
        return None

    return functools.partial(at_depth, 26)  # With its callers, 30 frames.


def allocations_in_threads(count: int) -> Work:
    """20,000 in all. TorchScript runs without the GIL, so the threads do meet in the allocator."""
    unit = torch.jit.CompilationUnit(
        "def allocate(like: Tensor, times: int):\n"
        "    for _ in range(times):\n"
        "        like = torch.empty_like(like)\n"
        "    return like\n"
    )
    arguments = (torch.empty(64, device="cuda"), 20_000 // count)

    def allocate() -> None:
        os.sched_setaffinity(0, CORES)
        unit.allocate(*arguments)

    def work() -> None:
        threads = [threading.Thread(target=allocate) for _ in range(count)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    return work


def our_reading() -> Work:
    import memgauge

    return lambda: memgauge.read("cuda:0").allocated


def stage_edges(stage: Callable[[], contextlib.AbstractContextManager[object]]) -> Work:
    def work() -> None:
        with stage():
            pass

    return work


def our_stage() -> Work:
    import memgauge

    return stage_edges(lambda: memgauge.stage("train"))


WORKLOADS: dict[str, Callable[[], Work]] = {
    "allocations": hundred_allocations,
    "gpt2": gpt2_step,
    "cpu": cpu_step,
    "one thread": lambda: allocations_in_threads(1),
    "two threads": lambda: allocations_in_threads(2),
    "memgauge.read": our_reading,
    "memory_stats": lambda: torch.cuda.memory_stats,
    "memgauge.stage": our_stage,
    "start and stop": lambda: stage_edges(hugging_face_stage),
}


def our_threads() -> list[int]:
    """The CPU clocks of memgauge's threads, as pthread_getcpuclockid makes them on Linux."""
    clocks = []
    for task in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError):  # It has just ended.
            if (task / "comm").read_text().startswith("memgauge-"):
                clocks.append((~int(task.name) << 3) | 6)
    return clocks


def read_clocks(ours: list[int]) -> tuple[float, float, float]:
    """The time; the CPU time of the program's threads; that of memgauge's and its supervisor."""
    in_ours = sum(map(time.clock_gettime, ours))
    supervisor = time.clock_gettime((~os.getppid() << 3) | 2) if ours else 0
    return time.perf_counter(), time.process_time() - in_ours, in_ours + supervisor


def time_batch(work: Work, end_step: Work) -> list[float]:
    """Seconds for each call, by each of those clocks."""
    ours = our_threads()
    calls, start = 0, read_clocks(ours)
    while time.perf_counter() - start[0] < BATCH_SECONDS:
        burst = calls // 4 + 1
        for _ in range(burst):
            work()
            end_step()
        calls += burst
    return [(end - begin) / calls for begin, end in zip(start, read_clocks(ours), strict=True)]


def main(watcher: str) -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    torch.set_num_threads(1)
    # A real GPU's driver has threads. With only one, glibc would leave out its atomic instructions.
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    # Most noise comes from which cores the program and autograd's thread happen to be on.
    # memgauge's threads have started already, and may use any.
    torch.cuda.init()
    os.sched_setaffinity(0, {max(CORES)})
    torch.empty(1, device="cuda")
    name, work = None, lambda: None
    for line in sys.stdin:
        if line.strip() != name:
            name = line.strip()
            work = WORKLOADS[name]()
        with watched_by(watcher, "cpu" if name == "cpu" else "cuda:0") as end_step:
            work()  # The caches have gone cold while the others ran.
            end_step()
            seconds = time_batch(work, end_step)
        print(json.dumps(seconds), file=answers)


if __name__ == "__main__":
    main(sys.argv[1])
