"""What the first release made and offered still works. See its fixtures' README."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import memgauge
from harness import PROGRAMS

RELEASE = Path(__file__).parents[1] / "fixtures/release-0.1"
RUNS = ("leak", "fragmentation", "two_ranks", "workers", "killed")
# Sentences may be reworded, so only their keys must stay.
PROSE = {"summary", "advice", "evidence", "notices", "unknown", "estimates", "cause"}


def released(name):
    return json.loads((RELEASE / f"{name}.json").read_text())


def losses(old, new, path="", *, values=True):
    """Yields what `new` lacks of `old`, or has with another value. It may have more keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            if key not in new:
                yield f"{path}.{key} is gone"
            elif key not in PROSE:
                yield from losses(old[key], new[key], f"{path}.{key}", values=values)
    elif isinstance(old, list) and isinstance(new, list):
        if len(old) != len(new) and (values or not new):
            yield f"{path} has {len(new)} items, not {len(old)}"
        for index, pair in enumerate(zip(old, new, strict=False)):
            yield from losses(*pair, f"{path}[{index}]", values=values)
    elif old != new and (values or isinstance(old, dict | list)):
        yield f"{path} is {new!r}, not {old!r}"


@pytest.fixture
def box(box):
    shutil.copytree(RELEASE, box.folder, dirs_exist_ok=True)
    return box


@pytest.mark.quick
@pytest.mark.parametrize("run", RUNS)
def test_a_recording_gives_the_figures_that_it_gave(box, run):
    assert list(losses(released(run), box.report(run))) == []


@pytest.mark.quick
@pytest.mark.parametrize("run", RUNS)
def test_every_event_of_a_recording_is_read(box, run):
    """A report needs only a file's last chunk. These go through all of it."""
    box.memgauge("report", run, "--full", "--html", "page.html")
    box.memgauge("export", run, "--to", "perfetto", "-o", "trace")
    old, new = released(run), memgauge.load(box.folder / run)
    assert (new.complete, len(new.notices)) == (old["complete"], len(old["notices"]))


@pytest.mark.quick
def test_a_real_recording_of_version_2_gives_the_figures_that_it_gave(box):
    fixture = RELEASE.with_name("format-2")
    assert (
        list(losses(json.loads((fixture / "leak.json").read_text()), box.report(fixture / "leak")))
        == []
    )


@pytest.mark.quick
def test_diff_and_csv_give_what_they_gave(box):
    diff = json.loads(box.memgauge("diff", "leak", "fragmentation", "--json").stdout)
    assert list(losses(released("diff"), diff)) == []
    rows = box.memgauge("export", "leak", "--to", "csv", "-o", "-").stdout.splitlines()
    for old, new in zip((RELEASE / "leak.csv").read_text().splitlines(), rows, strict=True):
        assert f"{new},".startswith(f"{old},")


def test_replay_and_fit_keep_their_keys(box):
    replay = json.loads(box.memgauge("replay", "fragmentation", "--json", "--conf", "").stdout)
    assert list(losses(released("replay"), replay)) == []
    script = box.write("""
        import torch
        model, outputs = torch.nn.Linear(1024, 1024).cuda(), []
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for step in range(40):
            outputs.append(model(torch.ones(1024, 1024, device="cuda")))
            outputs[-1].sum().backward()
            optimizer.step()
    """)
    fit = json.loads(box.memgauge("fit", "--json", "--gpu", "T4", script).stdout)
    assert list(losses(released("fit")["fit"], fit["fit"], values=False)) == []


def accepts_every_call(old, new):
    """Parameters are [name, kind, default]."""
    by_name = {name: rest for name, *rest in new}
    positional = [each for each in old if each[1].startswith("POSITIONAL")]
    added = [each for each in new if each[0] not in {name for name, *_ in old}]
    return (
        [name for name, *_ in new[: len(positional)]] == [name for name, *_ in positional]
        and all(
            name in by_name
            and by_name[name][0] in (kind, "POSITIONAL_OR_KEYWORD")
            and default in (None, by_name[name][1])
            for name, kind, default in old
        )
        and all(default is not None or kind.startswith("VAR") for _, kind, default in added)
    )


@pytest.mark.own_start
def test_every_flag_and_python_name_still_exists(box):
    old = released("surface")
    new = json.loads(box.execute(sys.executable, PROGRAMS / "public_surface.py").stdout)
    assert set(old["commands"]) - set(new["commands"]) == set()
    assert set(old["python"]) - set(new["python"]) == set()
    calls = {
        name: (was, new["python"][name]) for name, was in old["python"].items() if was is not None
    }
    assert {name: pair for name, pair in calls.items() if not accepts_every_call(*pair)} == {}


def test_a_program_linked_by_the_unversioned_name_shares_the_one_core(box):
    box.python("""
        import ctypes, pathlib, memgauge
        folder = pathlib.Path(memgauge.__file__).parent
        old, new = (ctypes.CDLL(f"{folder}/libmemgauge.so{end}") for end in ("", ".3"))
        address = lambda library: ctypes.cast(library._ZN8memgauge4stepEv, ctypes.c_void_p).value
        assert address(old) == address(new)
    """)
