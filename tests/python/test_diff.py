"""`diff`, and the regression gate."""

import json
import re

import pytest

from harness import MiB, Sandbox

BEFORE = """
    import torch, memgauge
    def new(mebibytes):
        return torch.empty(mebibytes << 20, dtype=torch.uint8, device="cuda")
    with memgauge.stage("load"):
        weights = torch.empty(100 << 20, dtype=torch.uint8, device="cuda")
        table = torch.empty(40 << 20, dtype=torch.uint8, device="cuda")
    with memgauge.stage("work"):
        scratch = new(20)
"""
AFTER = BEFORE.replace("import torch,", "# Every line has moved.\n    import torch,").replace(
    "new(20)", "new(36)"
)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    box = Sandbox(tmp_path_factory.mktemp("diff"))
    for name, source in (("before", BEFORE), ("after", AFTER)):
        box.memgauge("fit", "-o", name, box.write(source, f"{name}_checkout/train.py"))
    return box


def test_the_change_is_put_down_to_its_stage_and_its_moved_line(runs):
    diff = json.loads(runs.memgauge("diff", "before", "after", "--json").stdout)
    device = diff["devices"][0]
    assert device["peak_allocated"] == {"before": 160 * MiB, "after": 176 * MiB, "change": 16 * MiB}
    assert {each["name"]: each["change"] for each in device["stages"]} == {
        "work": 16 * MiB,
        "load": 0,
    }
    assert sum(each["change"] for each in device["categories"]) == 16 * MiB
    lines = [(each["was"]["line"], each["line"], each["change"]) for each in device["lines"]]
    assert lines == [(3, 4, 16 * MiB), (5, 6, 0), (6, 7, 0)]
    text = runs.memgauge("diff", "before", "after").stdout
    assert text.startswith("MORE  the peak on cuda:0 rose by 16.0 MiB (10.0%)")
    assert runs.memgauge("diff", "after", "after").stdout.startswith("SAME")


def test_workspaces_have_a_row_of_their_own(runs):
    product = "    square = torch.ones(512, 1024, device='cuda')\n    product = square @ square.T\n"
    runs.memgauge("fit", "-o", "product", runs.write(BEFORE + product, "product.py"))
    workspaces = runs.main_process("product")["devices"][0]["at_peak"]["workspaces"]
    device = json.loads(runs.memgauge("diff", "before", "product", "--json").stdout)["devices"][0]
    assert device["workspaces"] == {"before": 0, "after": workspaces, "change": workspaces}
    assert {each["name"]: each["change"] for each in device["categories"] if each["change"]} == {
        "other": workspaces + 3 * MiB
    }
    text = runs.memgauge("diff", "before", "product").stdout
    assert re.search(
        rf"\+{workspaces / MiB:.1f} MiB .* cuBLAS workspaces\n +\+3.0 MiB .* other\n", text
    )


@pytest.mark.parametrize(
    ("allowance", "status"),
    [
        ("10%", 0),
        ("9.9%", 1),
        ("16MiB", 0),
        ("15MiB", 1),
        ("much", 2),
        ("0", 1),
        ("5", 2),
        ("-1%", 2),
    ],
)
def test_the_gate(runs, allowance, status):
    runs.memgauge("diff", "before", "after", f"--max-growth={allowance}", status=status)


def test_a_run_that_died_early_does_not_pass_the_gate(runs):
    runs.memgauge("fit", "--capacity=120MiB", "-o", "died", "after_checkout/train.py", status=1)
    done = runs.memgauge("diff", "before", "died", "--max-growth=5%", status=1)
    assert "ran out of memory" in done.stderr
    runs.memgauge("diff", "died", "died", "--max-growth=5%", status=2)
    assert "ran out of memory" in runs.memgauge("report", "died", "--budget=1G", status=2).stderr


def test_pytorchs_snapshot_is_gated_by_its_own_peak_if_it_has_a_history(runs):
    source = """
        import torch
        kept = torch.empty(30 << 20, dtype=torch.uint8, device="cuda")
        torch.cuda.memory._dump_snapshot("bare.pickle")
        torch.cuda.memory._record_memory_history()
        torch.empty(70 << 20, dtype=torch.uint8, device="cuda")
        torch.cuda.empty_cache()
        torch.cuda.memory._dump_snapshot("traced.pickle")
        print(torch.cuda.max_memory_reserved())
    """
    peak = int(runs.python(source, gpu=["--allow-writes"]).stdout)
    runs.memgauge("report", "traced.pickle", f"--budget={peak}", "--fail-on=leak")
    runs.memgauge("report", "traced.pickle", f"--budget={peak - 1}", status=1)
    assert "no history" in runs.memgauge("report", "bare.pickle", "--budget=1G", status=2).stderr
    compared = runs.memgauge("diff", "after", "traced.pickle", "--max-growth=0").stdout
    assert "is a snapshot" in compared
    assert "without an ending" not in compared


def test_a_run_that_fell_back_to_the_cpu_does_not_pass_the_gate(runs):
    runs.run(runs.write(BEFORE.replace("cuda", "cpu")), output="on_cpu")
    done = runs.memgauge("diff", "before", "on_cpu", "--max-growth=5%", status=2)
    assert "differ in their ranks or GPUs" in done.stderr
