"""Measures start-up, idle cost, the longest hook call, bytes on disk, and how reports scale."""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

MEMGAUGE = str(Path(sys.executable).with_name("memgauge"))
EXAMPLE = Path(__file__).resolve().parents[1] / "examples/tiny_gpt.py"
VIRTUAL = [MEMGAUGE, "emulate", "--allow-writes"]
MiB = 1 << 20

SNAPSHOT = """
import sys, torch
sys.path.append(sys.argv[1])
from tiny_gpt import GPT, loss_on_batch
torch.cuda.memory._record_memory_history(stacks="python", max_entries=10**8)
model, text = GPT(100, context=96).cuda(), torch.randint(100, (10_000,))
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(int(sys.argv[2])):
    loss_on_batch(model, text, 4).backward()
    optimizer.step()
    optimizer.zero_grad()
torch.cuda.memory._dump_snapshot("snapshot.pickle")
"""


class Cost(NamedTuple):
    seconds: float
    resident: int
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.resident / MiB:,.0f} MiB"


def cost_of(*command: object, **variables: str) -> Cost:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            [str(word) for word in command],
            stdout=output,
            stderr=errors,
            env=os.environ | variables,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = status
        output.seek(0)
        errors.seek(0)
        if status:
            sys.exit(f"{command} failed:\n{errors.read()}")
        return Cost(seconds, usage.ru_maxrss * 1024, output.read())


def size_of(folder: str) -> int:
    return sum(file.stat().st_size for file in Path(folder).glob("*.mgr*"))


def start_up(_job: str) -> None:
    first_line = [sys.executable, "-c", "import time; print(time.time())"]
    importing = "import time; t = time.time(); import memgauge; print(time.time() - t)"
    added, imports, afterwards = [], [], []
    for _ in range(21):
        delays = []
        for command in (first_line, [MEMGAUGE, "run", *first_line]):
            start = time.time()
            reached = float(cost_of(*command).output)
            delays.append(reached - start)
        afterwards.append(time.time() - reached)
        added.append(delays[1] - delays[0])
        imports.append(float(cost_of(sys.executable, "-c", importing).output))
    for name, values in (
        ("`run` delays the program's first line by", added),
        ("`import memgauge` takes", imports),
        ("The report and the page then take", afterwards),
    ):
        print(f"{name} {statistics.median(values) * 1e3:.0f} ms")


def idle(_job: str) -> None:
    program = "import torch, sys; kept = torch.ones(9, device='cuda'); print(flush=True); input()"
    command = [*VIRTUAL, MEMGAUGE, "run", sys.executable, "-c", program]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe) as job:
        assert job.stdout
        job.stdout.readline()
        time.sleep(2)
        processes = psutil.Process(job.pid).children(recursive=True)

        def spent() -> dict[str, float]:
            totals: dict[str, float] = {}
            for task in (t for each in processes for t in Path(f"/proc/{each.pid}/task").iterdir()):
                name, seconds = (
                    (task / "comm").read_text().strip(),
                    (task / "schedstat").read_text(),
                )
                totals[name] = totals.get(name, 0) + int(seconds.split()[0]) / 1e9
            return {name: total for name, total in totals.items() if name.startswith("memgauge-")}

        before = spent()
        time.sleep(20)
        shares = {name: (total - before[name]) / 20 for name, total in spent().items()}
        job.communicate(b"\n")
    parts = ", ".join(f"{name} {share:.2%}" for name, share in shares.items())
    print(f"Background threads of an idle job: {sum(shares.values()):.2%} of a core ({parts})")


def hooks(job: str) -> None:
    for run in range(3):
        os.mkdir(folder := f"hooks-{run}")
        ours, control = map(
            json.loads, cost_of(Path(job).with_name("longest_hook"), folder).output.splitlines()
        )
        for name, calls in (("hook", ours), ("empty", control)):
            longest, slow = calls["longest"], calls["over_100"]
            print(f"The longest of 12 million {name} calls: {longest:.0f} µs; {slow} over 100")


def disk(_job: str) -> None:
    for name, prefix in (("virtual GPU", VIRTUAL), ("CPU", [])):
        cost_of(*prefix, MEMGAUGE, "run", "-o", name, EXAMPLE, "--batch", 4)
        process = json.loads(cost_of(MEMGAUGE, "report", name, "--json").output)["processes"][0]
        events = sum(device["events"] for device in process["devices"])
        print(f"Bytes for each of {events:,} events, {name}: {size_of(name) / events:.1f}")


def reading(job: str) -> None:
    for millions in (5, 50):
        folder = f"events-{millions}"
        os.mkdir(folder)
        truth = json.loads(cost_of(job, folder, millions * 1000, MEMGAUGE_MAX_SIZE="1GiB").output)
        cost = min(cost_of(MEMGAUGE, "report", folder, "--json") for _ in range(3))
        process = json.loads(cost.output)["processes"][0]
        assert process["devices"][0]["peak_allocated"] == truth["peak"]
        rate = (truth["events"] - process["lost_events"]) / cost.seconds / 1e6
        print(f"`report` on {millions} million events: {cost}; {rate:.0f} million a second")
    cost = cost_of(MEMGAUGE, "report", folder, "--html", "page.html")
    data = Path("page.html").read_text().partition('id="timelines" type="application/json">')[2]
    series = json.JSONDecoder().raw_decode(data)[0]["processes"][0]["series"][-1]
    level, highest = 0, 0
    for change in series["allocated"]:
        highest = max(highest, level := level + change)
    megabytes = os.path.getsize("page.html") / 1e6
    print(f"Its page: {cost}; {megabytes:.1f} MB; its top is off by {highest - truth['peak']} B")


def snapshot(_job: str) -> None:
    def take(steps: int) -> int:
        cost_of(*VIRTUAL, sys.executable, "-c", SNAPSHOT, EXAMPLE.parent, steps)
        return os.path.getsize("snapshot.pickle")

    size = take(round(100 * 205e6 / take(100)))
    loading = "import pickle, os; pickle.load(open('snapshot.pickle', 'rb')); os._exit(0)"
    rounds = [
        (cost_of(MEMGAUGE, "report", "snapshot.pickle"), cost_of(sys.executable, "-c", loading))
        for _ in range(3)
    ]
    ours, theirs = (sorted(costs)[1] for costs in zip(*rounds, strict=True))
    print(f"A snapshot of {size / 1e6:.0f} MB: `report` {ours}; `pickle.load` {theirs}", end="")
    print(f"; {theirs.seconds / ours.seconds:.1f} times as fast")


def soak(job: str) -> None:
    os.mkdir("soak")
    most = 0
    with subprocess.Popen([job, "soak", "500000"], stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            time.sleep(0.005)
            try:
                most = max(most, size_of("soak"))
            except FileNotFoundError:
                continue
        truth = json.loads(process.communicate()[0])
    report = json.loads(cost_of(MEMGAUGE, "report", "soak", "--json").output)["processes"][0]
    resident = " ".join(f"{each / MiB:.1f}" for each in truth["resident"])
    print(
        f"Soak of {report['devices'][0]['events']:,} events: at most {most / MiB:.0f} MiB on disk"
    )
    print(f"  The whole process, after each tenth: {resident} MiB")
    error = report["devices"][0]["peak_allocated"] - truth["peak"]
    print(f"  The peak is off by {error} B; {report['lost_events']:,} events were lost")


def ranks(job: str) -> None:
    os.mkdir("ranks")
    for rank in range(1024):
        leak = MiB if rank == 77 else 0
        cost_of(job, "ranks", 100, leak, RANK=str(rank), MEMGAUGE_HOSTNAME=f"node{rank // 8}")
        if rank + 1 in (128, 256, 512, 1024):
            cost = min(cost_of(MEMGAUGE, "report", "ranks") for _ in range(3))
            verdict = cost.output.splitlines()[0]
            print(f"{rank + 1:,} ranks, {size_of('ranks') / MiB:.0f} MiB: {cost}; {verdict}")


def main() -> None:
    parts = {f.__name__: f for f in (start_up, idle, hooks, disk, reading, snapshot, soak, ranks)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", type=os.path.abspath, help="the busy_job that the tests build")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}")
    options = parser.parse_args()
    for name in options.parts or parts:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            parts[name](options.job)


if __name__ == "__main__":
    main()
