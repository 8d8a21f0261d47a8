"""The time, host memory and traffic that `fit` takes for large models, with a mock hub."""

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


one = measure("8B from a config, LoRA", "--gpu", "L40S", EIGHT_B, 1, 512)
search = measure("The same with --search 1..32", "--gpu=L40S", "--search=1..32", EIGHT_B, "{}", 512)
print(f"The search takes {search / one:.1f} times as long")
measure("70B QLoRA by name", TESTS / "stacks/qlora_by_name.py", "someone/llama-70b")
