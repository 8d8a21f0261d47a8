"""The time, host memory and traffic that `fit` takes for large models, with a mock hub, and the
time that `shrink` takes beside it."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TESTS = Path(__file__).parents[1] / "tests/python"
sys.path.insert(0, str(TESTS))

from mock_hub import Hub, llama_70b  # noqa: E402

EIGHT_B = TESTS / "stacks/llama8b_config.py"


def measure(name: str, *arguments: object) -> float:
    with Hub({"someone/llama-70b": llama_70b()[0]}) as hub, tempfile.TemporaryDirectory() as home:
        command = [sys.executable, "-m", "memgauge", "fit", "--json", *map(str, arguments)]
        started = time.perf_counter()
        done = subprocess.run(
            command, env=os.environ | hub.environment(home), capture_output=True, check=True
        )
        seconds = time.perf_counter() - started
    report = json.loads(done.stdout)
    resident = max(process["peak_rss"] for process in report["processes"])
    print(
        f"{name}: {seconds:.0f} s, {resident / 2**30:.1f} GiB resident, "
        f"{hub.sent.total() / 1e6:.1f} MB fetched, {done.stderr.count(b' trial: ') or 1} trials; "
        f"it needs {report['fit']['needs'] / 2**30:.1f} GiB"
    )
    return seconds


def compare_shrink(name: str, *arguments: object) -> None:
    seconds = {}
    for command, status in (("fit", 1), ("shrink", 0)):
        words = [sys.executable, "-m", "memgauge", command, "--json", *map(str, arguments)]
        started = time.perf_counter()
        done = subprocess.run(words, capture_output=True, check=False)
        seconds[command] = time.perf_counter() - started
        assert done.returncode == status, done.stderr.decode()
    plan = json.loads(done.stdout)["plan"]
    print(
        f"{name}: fit {seconds['fit']:.0f} s, shrink {seconds['shrink']:.0f} s, "
        f"{seconds['shrink'] / seconds['fit']:.1f} times; {' + '.join(plan['changes'])} "
        f"needs {plan['peak_reserved'] / 2**30:.1f} GiB"
    )


one = measure("8B from a config, LoRA", "--gpu", "L40S", EIGHT_B, 1, 512)
search = measure("The same with --search 1..32", "--gpu=L40S", "--search=1..32", EIGHT_B, "{}", 512)
print(f"The search takes {search / one:.1f} times as long")
measure("70B QLoRA by name", TESTS / "stacks/qlora_by_name.py", "someone/llama-70b")
compare_shrink("8B LoRA, 2 x 2,048, on an L4", "--gpu=L4", EIGHT_B, 2, 2048)
compare_shrink("A small Llama in Trainer", "--capacity=3GiB", TESTS / "shrink/hf_trainer.py")
compare_shrink("A loop in plain PyTorch", "--capacity=1180MiB", TESTS / "shrink/plain_loop.py")
