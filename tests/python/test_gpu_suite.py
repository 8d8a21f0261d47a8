"""The suite for real GPUs, kept working on the virtual one."""

import sys

from harness import PROGRAMS


def test_every_check_passes_on_the_virtual_gpu(box):
    table = box.execute(sys.executable, PROGRAMS.parents[1] / "gpu/run.py", "--virtual").stdout
    results = [line.split("|")[2].strip() for line in table.splitlines() if line.startswith("|")][
        2:
    ]
    assert (results.count("ok"), results.count("skipped")) == (len(results) - 1, 1), table
    assert len(results) >= 10
