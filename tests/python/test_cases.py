"""Twelve training scripts, healthy and not, run unchanged."""

import json
from pathlib import Path

import pytest

from harness import PROGRAMS, device_of, last_json

CASES = Path(__file__).parent / "cases"


@pytest.mark.parametrize(
    "case", json.loads((CASES / "expected.json").read_text()), ids=lambda case: case["file"]
)
def test_outcome_steps_and_peaks(box, case):
    gpu = ["--capacity", f"{case['gpu_mib']}MiB"] if case["device"] == "cuda" else None
    out_of_memory = case["exit"] == "oom"
    script = CASES / case["file"]
    done = box.run(PROGRAMS / "with_counters.py", script, gpu=gpu, status=int(out_of_memory))
    expected, report = last_json(done), box.report()
    process = report["processes"][0]
    assert report["outcome"] == ("device_oom" if out_of_memory else "finished")
    assert report["virtual"] == (gpu is not None)
    assert (process["steps"], process["lost_events"]) == (expected["steps"], 0)
    if gpu is None:
        return
    device = device_of(process)
    for figure in ("peak_allocated", "peak_reserved", "ooms", "retries"):
        assert device[figure] == expected[figure]
    assert (device["source"], device["capacity"]) == ("hooks", case["gpu_mib"] << 20)
    assert device["at_peak"]["file"] == str(script)
    if out_of_memory:
        assert f'File "{script}", line {device["last_oom"]["line"]},' in done.stderr
