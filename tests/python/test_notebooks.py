"""The extension and the magics, in a real kernel. One test is one kernel, since each takes seconds
to start."""

import os
import re
import signal
from pathlib import Path

import nbformat
import pytest
from nbclient.exceptions import DeadKernelError

from harness import MEMGAUGE, MiB, device_of, emulated
from notebooks import execute, run_cells

pytestmark = pytest.mark.own_start

SMALL_GPU = emulated("--capacity", "4GiB")
START = """
    %load_ext memgauge
    import json, torch, memgauge
    from torch import nn
    def block(gib): return torch.empty(int(gib * 1024), 1 << 20, dtype=torch.uint8, device="cuda")
    def allocated(): return torch.cuda.memory_allocated()
    def holders(): print(json.dumps([[row.holder, row.bytes >> 20] for row in memgauge.tensors(0)]))
"""
WORK = """
    import gc; gc.disable()  # It would free the older tracebacks at some time.
    def work(first, second):
        kept = block(first)
        return block(second), kept
"""
TRAINING = """
    model = nn.Sequential(nn.Linear(2048, 2048), nn.ReLU(), nn.Linear(2048, 2048)).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(20):
        model(torch.randn(65536, 2048, device="cuda")).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
"""
LEAKING = """
    outputs = []
    for _ in range(30):
        out = model(torch.randn(512, 2048, device="cuda"))
        outputs.append(out)
"""


def fix_in(shown):
    return re.search(r"^Fix +(.*)", shown.text, re.M)[1]


def test_each_holder_of_a_notebook_is_named_and_its_fix_works(box):
    cells = run_cells(
        box,
        START,
        WORK,
        "work(1.5, 3)",
        "work(1, 2)",
        "work(0.25, 2)",
        "holders()",
        "print(json.dumps([memgauge.clear_tracebacks(), allocated()]))",
        "work(1, 2);",
        "block(1)",
        "block(1.25)",
        "x = block(2)",
        "print(json.dumps([memgauge.clear_tracebacks(), allocated()]))",
        "%reset -f out\nholders()",
        "_ = 'mine'\nprint(json.dumps([memgauge.clear_outputs(), allocated(), _]))",
        "features = block(2)",
        "x = block(2.5)",
        "x = block(2.5) + features[0]",
        "del features\nx = block(2.5)",
        "1 / 0",
        prefix=SMALL_GPU,
    )
    first = cells[3]
    assert (first.error, first.kinds) == ("OutOfMemoryError", ["error", "display_data"])
    assert first.text.startswith("OUT OF MEMORY: TOO LARGE")
    assert re.search(
        r"1,536 MiB +uint8\[1536, 1048576\] +kept +Cell 1, line 4 +def block", first.text
    )
    assert "earlier errors still hold 1,536 MiB" in first.text

    assert cells[4].text.startswith("OUT OF MEMORY: EXCEPTION")
    assert re.search("1,536 MiB .* the last traceback", cells[4].text)
    assert "clear_tracebacks()" in fix_in(cells[4])
    assert "the traceback of an earlier error kept 2,560 MiB" in cells[5].text
    earlier, last = "an earlier traceback", "the last traceback"
    assert cells[6].json() == [[earlier, 1536], [earlier, 1024], [last, 256]]
    assert cells[7].json() == [2816 * MiB, 0]
    assert cells[8].error is None

    assert "the outputs of earlier cells keep 2,304 MiB alive: Out[10], Out[9]" in cells[11].text
    assert "clear_outputs()" in fix_in(cells[11])
    assert cells[12].json() == [0, 2304 * MiB]
    assert cells[13].json() == [["_", 1280], ["__", 1024]]
    assert cells[14].json() == [2304 * MiB, 0, "mine"]

    assert fix_in(cells[16]).startswith("run `del features`")
    assert cells[17].text.startswith("OUT OF MEMORY: TOO LARGE")
    assert (cells[18].error, cells[19].kinds) == (None, ["error"])


def test_running_a_cell_again_blames_all_that_hold_its_old_tensors(box):
    building = """
        model = torch.nn.Linear(
            16384, 24576, bias=False, device="cuda"
        )
        optimizer = torch.optim.SGD(model.parameters())
        spare = torch.empty(1 << 28, device="cuda")
    """
    cells = run_cells(
        box,
        "import torch\ntorch.empty(8 << 30, device='cuda')",
        "%load_ext memgauge",
        building,
        "loss = model(torch.ones(1, 16384, device='cuda', requires_grad=True)).sum()",
        building,
        "%memgauge",
        "%reload_ext memgauge",
        "%%capture\nspare = torch.cat([spare, spare])",
        "del model, optimizer, loss, spare",
        "with __import__('memgauge').record() as run: torch.optim.SGD([torch.ones(1)]).step()",
        "import memgauge; memgauge.load(run).processes[0].steps",
        building,
        prefix=emulated("--capacity", "3900MiB"),
    )
    assert cells[2].text == "cpu  no tensors"
    names = re.fullmatch(r"run `del (.*)` first, .*", fix_in(cells[5]))[1]
    assert set(names.split(", ")) == {"model", "optimizer", "loss", "spare"}
    assert "in forward" not in cells[5].text
    assert re.search(
        r"1,024 MiB +float32\[268435456\] +spare +Cell 3, line 5 +spare =", cells[6].text
    )
    assert "OUT OF MEMORY" in cells[8].text
    assert "spare" not in fix_in(cells[8])
    assert (cells[11].text, cells[12].error) == ("1", None)


def test_statements_joined_by_semicolons_are_judged_one_by_one(box):
    building = "a = block(1); b = block(1.5); both = [a, b]"
    cells = run_cells(
        box,
        START,
        "block(8)",
        building,
        building,
        "del a, b, both\nmemgauge.clear_tracebacks()",
        "new = block(2); more = block(2.5) + new[0]",
        "%memgauge",
        "del new\nmemgauge.clear_tracebacks()\ntorch.cuda.empty_cache()",
        "layer = nn.Linear(1024, 1024).cuda()\n"
        "for rows in [1 << 16] * 5 + [3 << 18]:\n"
        "    layer(torch.ones(rows, 1024, device='cuda')).sum().backward()\n"
        "    torch.optim.SGD(layer.parameters()).step()",
        prefix=SMALL_GPU,
    )
    names = re.fullmatch(r"run `del (.*)` first, .*", fix_in(cells[4]))[1]
    assert set(names.split(", ")) == {"b", "both"}
    assert re.search(r"Cell 2 +cuda:0 .* OutOfMemoryError", cells[7].text)
    # A helper that is asked for more than in earlier cells is no spike. A loop's long batch is.
    assert cells[6].text.startswith("OUT OF MEMORY: TOO LARGE")
    assert cells[9].text.startswith("OUT OF MEMORY: BATCH SPIKE")


def test_a_leak_is_a_leak_each_time_and_collected_results_are_none(box):
    leaking = LEAKING.replace("30", "1000")
    collecting = """
        %%memgauge
        results = []
        with torch.no_grad():
            for _ in range(30): results.append(model(torch.randn(512, 2048, device="cuda")).cpu())
    """
    freeing = "del outputs\nmemgauge.clear_tracebacks()"
    training = TRAINING.replace("65536", "8")
    cells = run_cells(
        box, START, training, leaking, leaking, leaking, freeing, collecting, prefix=SMALL_GPU
    )
    for number in (3, 4, 5):
        assert cells[number].text.startswith("OUT OF MEMORY: LEAK")
        assert "`outputs`" in fix_in(cells[number])
    assert re.fullmatch(r"freed [\d.,]+ \w+", cells[6].text.strip())
    assert cells[7].text.startswith("CELL 7")
    assert not re.search("LEAK|Forecast", cells[7].text)


@pytest.mark.slow
def test_a_cell_is_measured_again_and_again_and_its_leak_is_found_after_training(box):
    measured = "    %%memgauge" + LEAKING
    cells = run_cells(
        box,
        START,
        "    %%memgauge" + TRAINING,
        "print(torch.cuda.max_memory_allocated())",
        measured,
        measured,
        "%%memgauge\nimport asyncio\nawait asyncio.sleep(0)\n6 * 7",
        "%%memgauge\nhuge = block(8)",
        "%%time\nx = 1\nlate = block(0.5)",
        "%memgauge",
        "del outputs",
        "%memgauge",
        "%%memgauge --json\nx = 1",
        "get_ipython().run_cell_magic('memgauge', '', 'by_name = block(0.25)')",
        "%%memgauge\nfor _ in range(20000): torch.empty(_ % 977 + 1, 999, device='cuda')",
        "%reload_ext memgauge",
        "%%memgauge\nagain = block(0.125)",
        "%unload_ext memgauge\nimport glob, os\nglob.glob(os.environ['TMPDIR'] + '/*kernel*')",
        "huge = block(8)",
        prefix=SMALL_GPU,
    )
    assert cells[2].text.startswith(f"CELL 2  on cuda:0: peak {cells[3].json() / MiB:,.0f} MiB")
    assert "20 steps" in cells[2].text
    assert "LEAK" not in cells[2].text
    for number in (4, 5):
        assert "LEAK  cuda:0 grows 12.0 MiB an iteration" in cells[number].text
        assert "Held by   `outputs`, which keeps autograd graphs alive" in cells[number].text
        assert f"Cell {number}, line 5  outputs.append(out)" in cells[number].text
    assert "left behind 360 MiB" in cells[4].text
    assert cells[6].text.startswith("42\n")
    assert (cells[7].error, cells[7].text.count("OUT OF MEMORY")) == ("OutOfMemoryError", 1)

    whole = cells[9].text
    assert re.search(r"Cell 4 +cuda:0 .* \+360 MiB", whole)
    assert re.search(r"Cell 8 +cuda:0 .* \+512 MiB", whole)
    assert re.search(r"512 MiB +uint8\[512, 1048576\] +late", whole)
    assert re.search(r"116 MiB +29 x float32\[512, 2048\] +outputs\[\*\] +Cell 5, line 4", whole)
    assert re.search(r"2 x float32\[2048, 2048\] parameters +model +Cell 2, line 2", whole)
    assert "outputs" not in cells[11].text
    assert "takes no arguments" in cells[12].text
    assert "left behind 256 MiB" in cells[13].text
    assert "left behind 128 MiB" in cells[16].text
    assert (cells[17].text, cells[18].kinds) == ("[]", ["error"])
    for number in (2, 4, 14):
        assert "<svg" in cells[number].html
        assert len(cells[number].html) < 150_000
        assert not re.search(r"<script|<style|<iframe|https?:|url\(", cells[number].html)


def test_a_recorded_kernel_finishes_and_its_dead_cell_has_a_verdict(box):
    cells = run_cells(
        box,
        START.replace("%load_ext memgauge", ""),
        "try: block(8)\nexcept torch.OutOfMemoryError: pass",
        "block(8)",
        'token = "hf_' + "s" * 34 + '"; secret = block(0.001)\nunused = "nobody asked"',
        TRAINING,
        "\n\n    %%time" + LEAKING,
        "too_much = block(9)",
        "for _ in range(50): torch.ones(9, device='cuda')",
        prefix=[*SMALL_GPU, MEMGAUGE, "run", "-o", "out"],
    )
    assert cells[7].kinds == ["error"]
    report = box.report()
    (process,) = report["processes"]
    assert (report["outcome"], process["outcome"]) == ("finished", "finished")
    verdict, leak, caught = report["findings"][:3]
    assert (verdict["kind"], verdict["severity"]) == ("too_large", "error")
    assert (leak["kind"], leak["holder"], leak["file"], leak["line"]) == (
        "leak",
        "outputs",
        "Cell 6",
        5,
    )
    assert caught["summary"].startswith("1 out-of-memory error on cuda:0 was caught earlier")
    assert "Cell 3 also ran out of memory" in report["notices"][0]
    on_gpu = {cell["name"]: cell for cell in process["cells"] if cell["device"] == "cuda:0"}
    assert on_gpu["Cell 5"]["peak"] == device_of(process)["peak_allocated"]
    assert on_gpu["Cell 7"]["exception"] == "OutOfMemoryError"
    text = box.memgauge("report", "out", "--full").stdout
    assert re.search(r"Cell 6, line 4 +out = model\(", text)
    assert "the program went on" not in text
    assert "Cell 6, line 5" in (box.folder / "out/report.html").read_text()
    recorded = b"".join(path.read_bytes() for path in box.folder.glob("out/*.mgr"))
    assert b"outputs.append(out)" in recorded
    assert not re.search(b"hf_sss|nobody asked", recorded)


def test_a_late_import_and_the_small_displays_on_the_cpu(box):
    recording = """
        with memgauge.record("out") as run, memgauge.stage("<b>$x$</b>") as stage:
            made = torch.empty(size, dtype=torch.uint8)
    """
    cells = run_cells(
        box,
        """
        import torch
        def fail():
            inside = torch.empty(3 << 20, dtype=torch.uint8)
            raise ValueError
        def make(): return torch.empty(5 << 20, dtype=torch.uint8)
        early = {"<img src=x>": torch.empty(512, 1024)}
        """,
        "fail()",
        "import memgauge, json\nlater = make()\nprint(json.dumps(memgauge.tensors()))",
        "memgauge.tensors('cpu')",
        "print(memgauge.clear_tracebacks())\nsize = 1 << 20",
        recording,
        "size = 2 << 20",
        recording,
        "memgauge.load(run)",
        "stage",
        "memgauge.read('cpu')",
        "with memgauge.record() as run: pass",
        "with memgauge.record() as run: pass",
        "import os\nmemgauge.record('open').__enter__()\nos.environ.pop('MEMGAUGE_RUN');",
    )
    assert [each.error for number, each in cells.items() if number > 2] == [None] * 12
    rows = [(r["holder"], r["shape"], r["dtype"], r["bytes"], r["file"]) for r in cells[3].json()]
    assert rows == [
        ("later", [5 << 20], "uint8", 5 * MiB, "Cell 1"),
        ("the last traceback", [3 << 20], "uint8", 3 * MiB, None),
        ("early['<img src=x>']", [512, 1024], "float32", 2 * MiB, None),
    ]
    assert "Cell 1, line 5  def make(): return torch.empty(" in cells[4].text
    assert cells[5].json() == 3 * MiB
    assert device_of(box.main_process("out/earlier"), "cpu")["allocated"] == 6 * MiB
    assert device_of(box.main_process("out"), "cpu")["allocated"] == 7 * MiB
    assert cells[9].text.startswith("HEALTHY  notebook finished")
    assert "<svg" in cells[9].html
    assert "allocated=7.0 MiB" in cells[11].text
    for number in (4, 9, 10, 11):
        assert 0 < len(cells[number].html) < 20_000
        assert not re.search("<img|<b>", cells[number].html)
    assert len(os.listdir(box.folder / "memgauge-runs")) == 2
    assert box.report("open")["outcome"] == "finished"


def test_the_recording_of_a_killed_kernel_is_cleared_away_by_the_next(box):
    with pytest.raises(DeadKernelError):
        run_cells(box, "%load_ext memgauge", f"import os; os.kill(os.getpid(), {signal.SIGKILL:d})")
    (left,) = box.folder.glob("tmp/memgauge-kernel-*")
    assert box.report(left / "notebook")["outcome"] == "unknown"
    cells = run_cells(
        box, "%load_ext memgauge", "%%memgauge\ndata = b'x' * (64 << 20)", "%memgauge"
    )
    assert cells[1].text == ""
    assert re.match(r"CELL 2  on host: peak .*, left behind 6\d.\d MiB", cells[2].text)
    assert re.search(r"Cell 2 +host", cells[3].text)
    assert list(box.folder.glob("tmp/memgauge-*")) == []


def test_the_example_runs_and_shows_what_it_says(box):
    notebook = nbformat.read(Path(__file__).parents[2] / "examples/notebook.ipynb", as_version=4)
    cells = execute(box, notebook, emulated("--gpu", "T4"), allow_errors=False)
    text = "\n".join(each.text for each in cells.values())
    for expected in ("CELL 3  on cuda:0", "LEAK", "OUT OF MEMORY: LEAK", "NOTEBOOK"):
        assert expected in text
