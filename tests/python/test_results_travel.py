"""Results that are sent to another process, as `all_gather_object` and pools do, or copied."""

import copy
import gc
import json
import pickle

import pytest
import torch

import memgauge
from harness import MiB, last_json

SENDER = """
    import pickle, sys, torch, memgauge
    with memgauge.stage("sent") as stage:
        kept = torch.empty(300 << 20, dtype=torch.uint8, device="cuda")
        reading = memgauge.read("cuda:0")
        with open("sent", "wb") as file:
            pickle.dump((reading, stage, torch.cuda.mem_get_info()[0]), file)
"""


def test_readings_and_open_stages_keep_their_senders_figures(box):
    box.python(SENDER, gpu=["--capacity", "1GiB", "--allow-writes"])
    receiver = """
        import json, pickle, torch, memgauge
        with memgauge.stage("own"):
            own = torch.empty(600 << 20, dtype=torch.uint8, device="cuda")
            with open("sent", "rb") as file:
                reading, stage, free = pickle.load(file)
            again = pickle.loads(pickle.dumps(reading))
            print(json.dumps([reading.free, again.free, free, stage["cuda:0"].peak]))
    """
    first, second, free, peak = last_json(box.python(receiver, gpu=["--capacity", "1GiB"]))
    assert (first, second, peak) == (free, free, 300 * MiB)


def test_ending_a_copy_of_a_stage_leaves_the_stage_open():
    gc.collect()
    with memgauge.stage("copied") as stage:
        copy.deepcopy(stage).__exit__(None, None, None)
        torch.empty(3 * MiB, dtype=torch.uint8)
    assert stage["cpu"].peak - stage["cpu"].begin == 3 * MiB


@pytest.fixture
def report(box):
    box.run(box.write("print()"))
    return memgauge.load(box.folder / "out")


def test_a_sent_report_keeps_its_figures_and_text(report):
    sent = pickle.loads(pickle.dumps(report))
    assert (str(sent), sent.to_json()) == (str(report), report.to_json())
    assert sent.processes[0].to_dict() == json.loads(report.to_json())["processes"][0]
    assert "HEALTHY" in sent._repr_html_()
    for ask in (sent.to_html, lambda: sent.over_budget(1), lambda: sent.findings_matching("leak")):
        with pytest.raises(memgauge.Error, match=r"memgauge\.load"):
            ask()


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copied_report_can_do_all_that_its_original_can(report, duplicate):
    assert duplicate(report).to_html() == report.to_html()


def test_errors_can_be_sent(tmp_path):
    with pytest.raises(memgauge.Error) as caught:
        memgauge.load(tmp_path / "missing")
    sent = pickle.loads(pickle.dumps(caught.value))
    assert (type(sent), str(sent)) == (memgauge.Error, str(caught.value))
