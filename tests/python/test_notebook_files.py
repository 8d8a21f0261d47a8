"""`run`, `fit` and `shrink` with a .ipynb file."""

import json
import sys

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell

from harness import MEMGAUGE, fit, verdict_of
from memgauge.remedies import _notebooks
from notebooks import notebook_of, write_notebook

pytestmark = pytest.mark.own_start

MODEL = """
    import sys, torch
    from torch import nn
    !echo from a shell
    blocks = [nn.Sequential(nn.Linear(256, 1024), nn.GELU(), nn.Linear(1024, 256))
              for _ in range(8)]
    model = nn.Sequential(*blocks).cuda()
    optimizer = torch.optim.SGD(model.parameters())
    del blocks
    model
"""
LOOP = """
    %%time
    for step in range(3):
        x = torch.randn(65536, 256, device="cuda")
        loss = model(x).pow(2).mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    torch.save(model.state_dict(), "model.pt")
"""


def tagged(code, tag):
    return new_code_cell(code, metadata={"tags": [tag]})


def test_run_executes_the_cells_as_run_all_does(box):
    box.write("NAME = 'beside it'", "my work/helper.py")
    notebook = write_notebook(
        box,
        new_markdown_cell("# Träining"),
        "import asyncio, helper, sys\nawait asyncio.sleep(0)\nprint(helper.NAME, sys.argv[1:])",
        "",
        tagged("1 / 0", "skip-execution"),
        tagged("{}['expected']", "raises-exception"),
        "%%capture caught\nprint('hidden')",
        "%load_ext memgauge\nopen('result.txt', 'w').write(caught.stdout);",
        "%%capture\nint('stops here')",
        "print('never')",
        name="my work/ünï.ipynb",
    )
    before = notebook.read_bytes()
    done = box.run(notebook, "--fast", status=1)
    assert done.stdout == "beside it ['--fast']\n"
    assert "KeyError: 'expected'" in done.stderr
    assert "FAILED  ünï.ipynb failed" in done.stderr
    assert box.main_process()["exception"] == "ValueError"
    assert (notebook.parent / "result.txt").read_text() == "hidden\n"
    assert notebook.read_bytes() == before


def test_an_expected_error_does_not_fail_the_run_and_exit_is_obeyed(box):
    box.expect("Traceback")
    box.run(write_notebook(box, tagged("1 / 0", "raises-exception"), "exit()", "1 / 0"))
    assert (box.report()["outcome"], box.main_process()["exception"]) == ("finished", None)
    box.run(write_notebook(box, "import sys; sys.exit(3)"), output="second", status=3)
    done = box.run(write_notebook(box, "x = 1", "x = = 2"), output="third", status=1)
    assert 'train.ipynb:Cell 2", line 1' in done.stderr


@pytest.mark.slow
def test_shrink_finds_a_patch_for_the_notebook_and_fit_agrees(box):
    notebook = write_notebook(box, new_markdown_cell("Ünïcode"), MODEL, "", LOOP)
    before = notebook.read_bytes()
    unwanted = ("micro_batch", "autocast", "allocator_setting", "free_early")
    options = [word for name in unwanted for word in ("--skip", name)]
    done = box.memgauge("shrink", "--capacity", "3GiB", "-o", "out", *options, notebook)
    assert "Cell 2, line 2  wrap the forward of each of model in checkpoint" in done.stdout
    assert notebook.read_bytes() == before
    failed = verdict_of(box.report())
    assert (failed["file"], failed["line"]) == (f"{notebook}:Cell 2", 4)
    assert "Cell 2, line 4  loss = model(x)" in box.memgauge("report", "out").stdout

    patch = (box.folder / "out/plan.patch").read_text()
    assert not [line for line in patch.splitlines()[2:] if line.startswith("-")]
    box.execute("patch", "-p1", stdin=patch)
    nbformat.validate(nbformat.read(notebook, as_version=4))
    report = fit(box, "--capacity", "3GiB", notebook)
    plan = json.loads((box.folder / "out/shrink.json").read_text())["plan"]
    assert (report["fit"]["complete"], report["fit"]["needs"]) == (True, plan["peak_reserved"])
    assert not (box.folder / "model.pt").exists()


@pytest.mark.parametrize(
    ("indent", "newline", "is_ascii"), [(1, "\n", False), (2, "\r\n", True), (None, "\n", False)]
)
def test_an_edit_keeps_the_files_own_layout(tmp_path, indent, newline, is_ascii):
    fields = notebook_of(new_markdown_cell("é"), new_code_cell("\n\na = 1"))
    path = tmp_path / "a.ipynb"
    path.write_text(
        json.dumps(fields, indent=indent, ensure_ascii=is_ascii), "utf-8", newline=newline
    )
    edited = _notebooks.with_code(str(path), {1: "a = 2\n"})
    assert edited == path.read_bytes().replace(b"a = 1", b"a = 2")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "there is no notebook named 'a.ipynb'"),
        ("", "'a.ipynb' is not a notebook: it is not JSON"),
        ("<!DOCTYPE html>", "'a.ipynb' is not a notebook: it is not JSON"),
        ("[1]", "'a.ipynb' is not a notebook"),
        ('{"nbformat": 4, "cells": [{"cell_type": "code", "source": 5}]}', "is not a notebook"),
        ('{"nbformat": 4, "cells": []}', "has no code to run"),
        ('{"nbformat": 4, "metadata": {"kernelspec": {"language": "R"}}}', "is written in 'R'"),
    ],
)
def test_a_file_that_is_no_notebook_gets_one_line(box, content, cause):
    if content is not None:
        box.write(content, "a.ipynb")
    (line,) = box.memgauge("run", "a.ipynb", status=2).stderr.splitlines()
    assert cause in line
    assert not (box.folder / "memgauge-runs").exists()


def test_a_missing_package_is_named_and_an_old_format_needs_one(box):
    old = nbformat.convert(notebook_of("print('from long ago')"), 3)
    nbformat.write(old, box.folder / "old.ipynb", version=3)
    assert box.run("old.ipynb").stdout == "from long ago\n"
    for package in ("IPython", "nbformat"):
        hide = f"import runpy, sys; sys.modules[{package!r}] = None; del sys.argv[0]; "
        command = (sys.executable, "-c", hide + "runpy.run_path(sys.argv[0], run_name='__main__')")
        done = box.execute(*command, MEMGAUGE, "fit", "old.ipynb", status=2)
        (line,) = done.stderr.splitlines()
        assert line.endswith(f"pip install {package.lower()}")
