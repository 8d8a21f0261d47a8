"""The checks for real GPUs, kept working on the virtual one."""

import csv
import io
import sys
import tarfile

import pytest

from harness import PROGRAMS, has_ended, wait_until

pytestmark = pytest.mark.own_start

RUN = [sys.executable, PROGRAMS.parents[1] / "gpu/run.py", "--virtual", "-o", "results"]


def rows_of(table):
    rows = [line.split(" | ") for line in table.splitlines() if line.startswith("| ")][1:]
    return {name[2:]: (result, detail[:-2]) for name, result, _, detail in rows}


@pytest.mark.slow
def test_every_check_passes_and_leaves_its_evidence(box):
    table = box.execute(*RUN).stdout
    results = {name: result for name, (result, _) in rows_of(table).items()}
    assert results.pop("NVML against nvidia-smi") == "skipped"
    assert list(results.values()) == ["ok"] * 18, table
    assert (box.folder / "results/table.md").read_text() == table
    with tarfile.open(box.folder / "results/gpu-results.tar.gz") as archive:
        names = archive.getnames()
        grid = archive.extractfile("gpu-results/cudnn_workspaces.csv")
        convolutions = list(csv.DictReader(io.TextIOWrapper(grid)))
        grid = archive.extractfile("gpu-results/library_workspaces.csv")
        libraries = {row["case"]: row for row in csv.DictReader(io.TextIOWrapper(grid))}
    assert int(libraries["NCCL communicator of 2"]["measured"]) == 600 << 20
    assert int(libraries["eigh 1 x 2048"]["estimated"]) >= 3 * 4 * 2048**2
    assert "gpu-results/context.json" in names
    assert sum(name.endswith(".mgr") for name in names) >= 14
    assert [row["error"] for row in convolutions] == [""] * 297


def test_jobs_are_compared_and_a_wrong_answer_fails(box):
    start = "import os, sys, torch\n"
    box.write(
        f"{start}torch.empty(int(sys.argv[1]), device=0); open('saved', 'w')", "jobs/right.py"
    )
    box.write(str(1 << 20), "jobs/right.args")
    box.write(
        f"{start}torch.empty(1 << 21 - ('MEMGAUGE_FIT' in os.environ), device=0)", "jobs/wrong.py"
    )
    box.write("import not_installed", "jobs/broken.py")
    assert rows_of(box.execute(*RUN, "--jobs", "jobs", "--only", "job", status=1).stdout) == {
        "Job broken.py": (
            "skipped",
            "the script fails: ModuleNotFoundError: No module named 'not_installed'",
        ),
        "Job right.py": ("ok", "4 MiB against 4 MiB (+0.0%)"),
        "Job wrong.py": ("FAILED", "4 MiB against 8 MiB (-50.0%)"),
    }
    assert not (box.folder / "jobs/saved").exists()


def test_a_program_past_its_time_limit_is_ended_with_its_children(box, monkeypatch):
    monkeypatch.syspath_prepend(RUN[1].parent)
    from runner import Runner

    run = Runner(box.folder / "check", 1, is_virtual=True)
    with pytest.raises(TimeoutError, match="over 1 s"):
        run.execute("sh", "-c", "sleep 600 & echo $!; wait")
    wait_until(lambda: has_ended(int((run.folder / "1.out").read_text())))
