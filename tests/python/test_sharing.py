"""What a report quotes, what it claims, and `report --anonymous`."""

import json
import re

import pytest

from memgauge.render.statements import quotes_of

LEAKING = """
    import sys, torch, memgauge
    sys.path[:0] = ["one", "two"]
    import first.util, second.util
    kept = {"/home/zofia/secret project/data.bin": []}
    for step in range(STEPS):
        with memgauge.stage("load /srv/customers/acme.csv"):
            made = [first.util.make(), second.util.make(), torch.nn.functional.relu(
                torch.empty(1 << 20, device="cuda")  # For /home/zofia/notes.
            )]
        kept["/home/zofia/secret project/data.bin"].append(made); "data/zofia.csv"  # zofia@lab
        memgauge.step()
"""


def run_leak(box, steps):
    for package in ("one/first", "two/second"):
        box.write(
            "import torch\ndef make(): return torch.empty(1 << 20, device='cuda')",
            f"{package}/util.py",
        )
    script = box.write(LEAKING.replace("STEPS", str(steps)))
    return box.run(script, gpu=[], env={"MEMGAUGE_HOSTNAME": "gpu7.lab.example"})


def test_an_anonymous_report_has_no_hosts_and_folders_and_the_same_figures(box):
    run_leak(box, 30)
    (recording,) = box.folder.glob("out/*.mgr")
    recording.with_stem(recording.stem + "0").write_bytes(recording.read_bytes()[:-40])
    private = re.compile(rf"gpu7|zofia|secret project|/srv|site-packages|{box.folder.parent.name}")
    for options in (["--json"], ["--full"], ["--html", "-"]):
        assert private.search(box.memgauge("report", box.folder / "out", *options).stdout)
        text = box.memgauge("report", box.folder / "out", "--anonymous", *options).stdout
        assert private.findall(text) == []
        assert "train.py" in text
    assert "torch.nn.functional.relu(torch.empty(1 &lt;&lt; 20" in text

    plain = box.report()
    anonymous = json.loads(box.memgauge("report", "out", "--anonymous", "--json").stdout)
    assert {each["hostname"] for each in anonymous["processes"] + anonymous["findings"]} == {
        "host-1"
    }
    lines = anonymous["processes"][0]["devices"][0]["at_peak"]["lines"]
    assert {line["file"] for line in lines} == {"train.py", "util.py", "2/util.py"}

    def without_texts(value):
        if isinstance(value, dict):
            return {key: without_texts(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return list(map(without_texts, value))
        return "" if isinstance(value, str) else value

    assert without_texts(anonymous) == without_texts(plain)


def test_a_run_that_was_still_growing_is_not_called_healthy(box):
    report = run_leak(box, 6).stderr
    assert "HEALTHY" not in report
    assert re.search(r"^FINISHED .*\nNot sure +memory was still growing", report, re.M)


@pytest.mark.quick
@pytest.mark.parametrize(
    ("source", "quotes"),
    [
        ("x = f(  # why\n    a,\n    b,\n)\ny = 1", [*["x = f(a, b)"] * 4, "y = 1"]),
        ("if a and \\\n   b:\n    c()", ["if a and b:", "if a and b:", "c()"]),
        ("login(\n    token='abc',\n    x=f(),\n)", [""] * 4),
        ("%time it's\nf(\n", ["%time it's", "f(", ""]),
        (f"m = S(\n{'a' * 60},\n{'b' * 60})", [None, f"m = S( ... {'a' * 60},", None]),
    ],
)
def test_a_statement_is_quoted_from_its_start(source, quotes):
    found = quotes_of(source)
    assert [
        each if wanted is not None else None for each, wanted in zip(found, quotes, strict=True)
    ] == quotes
