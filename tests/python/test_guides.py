"""Runs the commands in the guides, and compares their output with what the guides show.

A `console` block has commands after `$ `, each followed by its output. `...` stands for any text,
and on a line of its own for any lines. A `diff` block edits the file that its first line names.
"""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import TIMEOUT

pytestmark = [pytest.mark.own_start, pytest.mark.slow]

ROOT = Path(__file__).parents[2]
GUIDES = sorted(ROOT.glob("docs/guides/*.md"))
# Times, and the host's memory.
VARYING = re.compile(r"(?<=steps in )[\d.]+ s|[\d,.]+ [MG]iB(?= of RAM)")


def lines_of(text):
    return [VARYING.sub("", line).rstrip() for line in text.splitlines() if line.strip()]


def first_missing(shown, output):
    """Lines that follow each other in the guide must do so in the output."""
    left, may_skip = lines_of(output), False
    for line in lines_of(shown):
        if line == "...":
            may_skip = True
            continue
        pattern = re.compile(".*".join(map(re.escape, line.split("..."))))
        matches = [bool(pattern.fullmatch(each)) for each in (left if may_skip else left[:1])]
        if not any(matches):
            return line
        left, may_skip = left[matches.index(True) + 1 :], False
    return None if may_skip or not left else "(the end of the output)"


def edit(folder, diff):
    name, *lines = diff.splitlines()
    path = folder / name.removeprefix("--- ")
    old, new = ("".join(f"{line[1:]}\n" for line in lines if line[0] == sign) for sign in "-+")
    assert path.read_text().count(old) == 1
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("guide", GUIDES, ids=lambda path: path.stem)
def test_a_guides_commands_print_what_it_shows(box, guide):
    shutil.copytree(ROOT / "examples", box.folder, dirs_exist_ok=True)
    blocks = re.findall(r"```(console|diff)\n(.*?)```", guide.read_text(), re.S)
    assert blocks
    status = 0
    for language, block in blocks:
        if language == "diff":
            edit(box.folder, block)
            continue
        for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.M):
            script = f"(exit {status}); {command}"
            with box.start("bash", "-c", script, stderr=subprocess.STDOUT) as process:
                output, _ = process.communicate(timeout=TIMEOUT)
            assert first_missing(shown, output) is None, f"{command}\n{output}"
            assert process.returncode in (0, 1), output
            status = process.returncode


def test_the_readme_shows_only_output_that_a_guide_has():
    checked = {line for guide in GUIDES for line in guide.read_text().splitlines()}
    blocks = re.findall(r"```console\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    shown = [line for block in blocks for line in block.splitlines() if not line.startswith("$")]
    assert len(shown) > 8
    assert [line for line in shown if line not in checked] == []


@pytest.mark.parametrize(
    ("shown", "missing"),
    [("a\n...\nc ...", None), ("a\nc d", "c d"), ("...\nb", "(the end of the output)"), ("b", "b")],
)
def test_a_stale_guide_is_noticed(shown, missing):
    assert first_missing(shown, "a\nb\nc d\n") == missing
