"""`memgauge replay`."""

import json
from pathlib import Path

import pytest

from harness import MiB, device_of, last_json

OUTSIDE = Path(__file__).parents[3] / "shared/data/snapshots"

CHURN = """
    import contextlib, json, random, sys, torch, memgauge
    random.seed(0)
    side, live = torch.cuda.Stream(), []

    def churn():
        for turn in range(400):
            with torch.cuda.stream(side) if turn % 5 == 0 else contextlib.nullcontext():
                live.append(torch.empty(int(2 ** random.uniform(6, 23)), device=0))
            if turn % 7 == 0:
                live[-1].record_stream(side)
            if random.random() < 0.8:
                del live[random.randrange(len(live))]
            if turn == 250:
                torch.cuda.empty_cache()
        with contextlib.suppress(torch.OutOfMemoryError):
            torch.empty(1 << 33, device=0)

    if "warm" in sys.argv:
        churn()
    with memgauge.record("out"):
        churn()
    print(json.dumps(torch.cuda.max_memory_reserved()))
"""


def replay(box, *arguments):
    return json.loads(box.memgauge("replay", "--json", *arguments).stdout)


@pytest.mark.every_torch
def test_a_replay_under_other_settings_equals_a_run_under_them(box):
    gpu, lag = ["--capacity", "2GiB"], {"MEMGAUGE_VIRTUAL_EVENT_LAG": "0"}
    other = "roundup_power2_divisions:2"
    expected = last_json(box.python(CHURN, gpu=gpu, env={**lag, "PYTORCH_CUDA_ALLOC_CONF": other}))
    (box.folder / "out").rename(box.folder / "other")
    recorded = last_json(box.python(CHURN, gpu=gpu, env=lag))
    result = replay(box, "out", "--conf", other)
    assert (result["faithful"], result["starts_empty"]) == (True, True)
    trials = [(each["conf"], each["fits"], each["peak_reserved"]) for each in result["trials"]]
    assert trials == [("", True, recorded), (other, True, expected)]
    assert recorded != expected


def test_a_recording_that_starts_mid_run_is_rebuilt(box):
    lag = {"MEMGAUGE_VIRTUAL_EVENT_LAG": "3"}
    box.memgauge("emulate", "--capacity", "2GiB", box.write(CHURN), "warm", env=lag)
    result = replay(box, "out", "--conf", "", "--capacity", "64MiB")
    assert (result["faithful"], result["starts_empty"]) == (True, False)
    assert not any(trial["fits"] for trial in result["trials"])
    assert device_of(box.main_process())["peak_reserved"] > 64 * MiB


def test_run_finds_the_cure_and_it_cures(box):
    script, gpu = Path(__file__).parent / "cases/case07.py", ["--capacity", "2176MiB"]
    done = box.run(script, gpu=gpu, status=1)
    verdict = box.report()["findings"][0]
    assert (verdict["replay"], verdict["cured_by"]) == ("cured", "expandable_segments:True")
    assert "later steps were not tested" in done.stderr
    box.run(script, gpu=gpu, output="cured", env={"PYTORCH_CUDA_ALLOC_CONF": verdict["cured_by"]})


def test_what_cannot_be_replayed_is_refused(box):
    box.run(box.write("pass"))
    assert "no CUDA device" in box.memgauge("replay", "out", status=2).stderr
    box.run(box.write("import torch; torch.ones(1, device=0)"), gpu=[], output="gpu")
    refusal = box.memgauge("replay", "gpu", "--conf", "nonsense:1", status=2).stderr
    assert refusal.count("\n") == 1
    assert "nonsense" in refusal.partition("': ")[2]


@pytest.mark.skipif(not OUTSIDE.is_dir(), reason=f"other people's snapshots are not in {OUTSIDE}")
def test_snapshots_from_real_gpus_replay_exactly(box):
    cases = json.loads((OUTSIDE / "expected.json").read_text())
    cases = [case for case in cases if "from_empty" in case["file"] or "warm" in case["file"]]
    assert len(cases) >= 5
    for case in cases:
        result = replay(box, OUTSIDE / case["file"], "--conf", "")
        assert result["faithful"], case["file"]
        assert result["trials"][0]["peak_reserved"] == case["devices"]["cuda:0"]["peak_reserved"]
