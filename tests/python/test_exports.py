"""`export`, read back by the tools that it is for."""

import csv
import json
import sys

import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

from harness import PROGRAMS, Sandbox, device_of, last_json

TRAINING = """
    import json, torch
    from torch import nn
    model = nn.Sequential(nn.Linear(1000, 3000), nn.GELU(), nn.Linear(3000, 777)).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    side, steps = torch.cuda.Stream(), []
    for step in range(6):
        torch.cuda.reset_peak_memory_stats()
        batch = torch.ones(3000 - 700 * (step % 3), 1000, device="cuda")
        batch.record_stream(side)
        model(batch).sum().backward()
        if step == 3:
            torch.cuda.empty_cache()
            try:
                torch.empty(1 << 40, device="cuda")
            except torch.OutOfMemoryError:
                pass
        optimizer.step()
        steps.append([torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated()])
        optimizer.zero_grad()
    print(json.dumps(steps))
"""
VIEWER = """
    import json, pickle
    from torch.cuda import _memory_viz as viz
    snapshot = pickle.load(open("exported.pickle", "rb"))
    assert "train.py" in viz.memory(snapshot, format_flamegraph=str)
    assert "OutOfMemoryError" in viz.trace(snapshot)
    assert "total_reserved" in viz.segsum(snapshot)
    assert "<html" in viz.trace_plot(snapshot)
    print(json.dumps(sum(segment["allocated_size"] for segment in snapshot["segments"])))
"""


@pytest.fixture(scope="module", params=["", "expandable_segments:True"])
def trained(request, tmp_path_factory):
    box = Sandbox(tmp_path_factory.mktemp("trained"))
    done = box.run(box.write(TRAINING), gpu=[], env={"PYTORCH_CUDA_ALLOC_CONF": request.param})
    return box, last_json(done), device_of(box.main_process())


def export(box, to, name, *options):
    box.memgauge("export", "out", "--to", to, "-o", name, "--force", *options)
    return box.folder / name


def test_pytorchs_viewer_reads_the_snapshot_and_so_do_we(trained):
    box, steps, device = trained
    export(box, "snapshot", "exported.pickle")
    viewed = box.execute(sys.executable, box.write(VIEWER, "view.py"))
    assert last_json(viewed) == device["allocated"]
    again = device_of(box.main_process("exported.pickle"))
    for key in ("peak_allocated", "peak_reserved", "events", "ooms"):
        assert again[key] == device[key]
    assert again["at_peak"]["line"] == device["at_peak"]["line"]

    export(box, "snapshot", "third.pickle", "--steps", "3")
    assert device_of(box.main_process("third.pickle"))["peak_allocated"] == steps[2][1]


def test_the_trace_follows_perfettos_schema(trained):
    box, _, device = trained
    trace = Trace.FromString(export(box, "perfetto", "memory.pftrace").read_bytes())
    size = trace.ByteSize()
    trace.DiscardUnknownFields()
    assert trace.ByteSize() == size
    names = {each.track_descriptor.uuid: each.track_descriptor.name for each in trace.packet}
    events = [each.track_event for each in trace.packet if each.HasField("track_event")]
    for figure in ("allocated", "reserved"):
        levels = [e.counter_value for e in events if names[e.track_uuid] == f"cuda:0 {figure}"]
        assert max(levels) == device[f"peak_{figure}"]
    begun = [each.name for each in events if each.type == TrackEvent.TYPE_SLICE_BEGIN]
    assert len(begun) == sum(each.type == TrackEvent.TYPE_SLICE_END for each in events)
    assert (begun.count("backward"), begun.count("step 6")) == (6, 1)
    assert sum(each.type == TrackEvent.TYPE_INSTANT for each in events) == 1


def test_each_row_has_pytorchs_own_figures_for_its_step(trained):
    box, steps, _ = trained
    with export(box, "csv", "steps.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["device"] == "cuda:0" and row["step"]]
    assert [int(row["allocated"]) for row in rows] == [allocated for allocated, _ in steps]
    assert [int(row["peak_allocated"]) for row in rows] == [peak for _, peak in steps]
    assert [int(row["ooms"]) for row in rows] == [0, 0, 0, 1, 0, 0]


def test_mistakes_get_one_line_and_cost_no_file(trained):
    box, _, _ = trained
    mine = box.write("mine", "mine.csv")
    for options, cause in [
        (["-o", mine], "already exists"),
        (["-o", "no/folder.csv"], "cannot write"),
        (["-o", mine, "--force", "--rank", "3"], "no rank 3"),
        (["-o", "-", "--steps", "99.."], "only 6 steps"),
        (["-o", next(box.folder.glob("out/*.mgr")), "--force"], "is a recording"),
        (["-o", "-", "--steps", "3..1"], "not a range"),
        (["-o", "/dev/full"], "no space"),
    ]:
        refusal = box.memgauge("export", "out", "--to", "csv", *options, status=2)
        assert (cause in refusal.stderr, refusal.stderr.count("\n")) == (True, 1), refusal.stderr
    assert mine.read_text() == "mine"
    assert not list(box.folder.glob(".memgauge*"))


def test_names_stay_text_and_secrets_stay_out(box):
    secret = "hf_" + "s3cr3t" * 5
    run = box.run(PROGRAMS / "hostile_names.py", f"--token={secret}", gpu=[], env={"KEY": secret})
    other = box.write("import torch; torch.empty(9, device='cuda')")
    box.run(other, gpu=[], output="other")
    names = json.loads((PROGRAMS / "hostile_names.json").read_text())
    shown = box.memgauge("report", "out", "--full").stdout
    compared = box.memgauge("diff", "other", "out", "--full").stdout
    for text in (shown, compared):
        assert "[bold red]rich[/] [/oops]" in text
    table = export(box, "csv", "steps.csv").read_text()
    assert (run.stderr + shown + compared + table).replace("\n", "").isprintable()
    rows = [row for row in csv.DictReader(table.splitlines()) if row["device"] == "cuda:0"]
    stages = [row["peak_stage"] for row in rows if row["step"]]
    assert (len(stages), stages[0], stages[6]) == (len(names), names[0], "'" + names[6])

    export(box, "perfetto", "memory.pftrace")
    export(box, "snapshot", "exported.pickle")
    assert box.main_process("exported.pickle")["devices"][0]["events"] == len(names)
    for path in filter(lambda path: path.is_file(), box.folder.rglob("*")):
        assert secret.encode() not in path.read_bytes(), path
    assert secret not in run.stderr + shown + json.dumps(box.report())


def test_a_source_line_that_holds_a_secret_is_not_quoted(box):
    script = box.write("""
        import torch
        big = (torch.empty(1 << 22), dict(api_key="hunter2"))
        small = torch.empty(1 << 20)
    """)
    said = box.run(script).stderr + (box.folder / "out/report.html").read_text()
    assert ("train.py:2" in said, "small = torch" in said, "hunter2" in said) == (True, True, False)
