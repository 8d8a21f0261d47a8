"""The build that macOS and Windows get. `make test-portable` makes it on Linux."""

import json
from pathlib import Path

from harness import PROGRAMS, MiB, device_of, last_json, stages_of, verdict_of
from memgauge import _core


def test_it_has_no_linux_parts(box):
    folder = Path(_core.__file__).parent
    assert [file.name for file in folder.rglob("*.so*")] == [Path(_core.__file__).name]
    assert b"smaps_rollup" not in Path(_core.__file__).read_bytes()
    assert "needs Linux" in box.memgauge("fit", "train.py", status=2).stderr
    assert "FAULT" not in box.memgauge("doctor").stdout


def test_host_memory_comes_from_psutil(box):
    source = """
        import json, psutil, memgauge
        with memgauge.stage("load") as stage:
            ballast = b"x" * (200 << 20)
            del ballast
        ours, theirs = memgauge.read("host"), psutil.Process().memory_info().rss
        assert ours.total == psutil.virtual_memory().total
        print(json.dumps([stage["host"].peak - stage["host"].begin, ours.allocated - theirs]))
    """
    rise, error = last_json(box.python(source))
    assert (190 * MiB < rise < 210 * MiB, abs(error) < 2 * MiB) == (True, True)


def test_a_leak_on_mps_gets_a_verdict_a_page_and_exports(box):
    script = box.write("""
        import sys, torch, memgauge
        from stand_in_counters import Allocator, torch_module
        weight = torch.ones(4, requires_grad=True)
        optimizer = torch.optim.SGD([weight])  # Imports Dynamo, which needs the real mps module.
        gpu = Allocator()
        torch.mps = torch_module("mps", gpu)
        torch.backends.mps.is_built = torch.backends.mps.is_available = lambda: True
        with memgauge.stage("train"):
            for _ in range(60):
                gpu.change(4 << 20)
                optimizer.step()
        sys.exit(3)
    """)
    done = box.run(script, env={"PYTHONPATH": str(PROGRAMS)}, status=3)
    assert "mps:0 grows 4.0 MiB a step" in done.stderr
    report = box.report()
    process = report["processes"][0]
    assert (report["outcome"], report["exit_code"], process["steps"]) == ("failed", 3, 60)
    assert (verdict_of(report)["kind"], device_of(process, "mps:0")["source"]) == (
        "leak",
        "counters",
    )
    assert stages_of(process, "mps:0")["train"]["peak"] == 240 * MiB
    assert process["peak_rss"] > 100 * MiB
    assert (box.folder / "out/report.html").exists()
    assert box.memgauge("export", "out", "--to=csv", "-o", "-").stdout.count("mps:0") >= 60


def test_it_reads_what_linux_recorded(box):
    fixture = PROGRAMS.parents[1] / "fixtures/format-1.mgr"
    report = json.loads(box.memgauge("report", fixture, "--json").stdout)
    assert device_of(report["processes"][0])["events"] > 100
