"""`fit` against peaks that others measured on real GPUs. docs/accuracy.md explains the misses."""

import json
from pathlib import Path

import pytest

from harness import device_of

PUBLISHED = Path(__file__).parents[2] / "benchmarks/published"
ROWS = {
    " ".join([row["file"].removesuffix(".py"), *row["args"]]): row
    for row in json.loads((PUBLISHED / "figures.json").read_text())
}
# Pinned both ways: when one improves, the docs must say so.
MISSES = {
    "naive_attention 16 256": -0.4236,
    "vit_large fp16-mixed 64": -0.0341,
    "vit_large bf16 64": -0.0514,
    "vit_large bf16 16": -0.0461,
}


@pytest.mark.parametrize("name", ROWS)
def test_each_peak_is_hit_or_missed_by_what_the_docs_say(box, name):
    row = ROWS[name]
    command = ["--gpu", row["preset"], PUBLISHED / row["file"], *row["args"]]
    report = json.loads(box.memgauge("fit", "--json", *command).stdout)
    error = device_of(report["processes"][0])[row["metric"]] / row["published"] - 1
    assert error == pytest.approx(MISSES.get(name, 0), abs=0.001 if name in MISSES else 0.005)


def test_a_16_bit_decoders_convolutions_get_their_workspaces(box):
    rows = json.loads((PUBLISHED / "libraries/figures.json").read_text())
    rows = [row for row in rows if row["case"].startswith("sd float16")]
    done = box.memgauge("fit", "--gpu", "RTX-4090", PUBLISHED / "libraries/vae_decode.py")
    printed = [line[6:] for line in done.stdout.splitlines() if line.startswith("PEAKS ")]
    peaks = {each["case"]: each for each in map(json.loads, printed)}
    errors = [peaks[row["case"]][row["metric"]] / row["published"] - 1 for row in rows]
    assert errors == pytest.approx([0] * 4, abs=0.004)
