"""The manual's examples run as they stand, and its links lead somewhere."""

import fnmatch
import re
import shlex
from pathlib import Path

import pytest

from memgauge.cli import cli

pytestmark = pytest.mark.own_start

ROOT = Path(__file__).parents[2]
PAGES = {
    page: page.read_text() for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
}


def blocks(language):
    return [
        b for text in PAGES.values() for b in re.findall(f"```{language}\n(.*?)```", text, re.S)
    ]


@pytest.mark.parametrize("example", blocks("python"), ids=range(len(blocks("python"))))
def test_example_runs_without_a_warning(box, example):
    assert box.python(example).stderr == ""


def test_every_command_shown_has_the_options_that_it_is_given():
    assert all("memgauge " + name in command.help for name, command in cli.commands.items())
    shown = "\n".join([*blocks("sh"), *(command.help for command in cli.commands.values())])
    lines = re.findall(r"(?:^|&&) *memgauge ([^#>\n]*)", shown, re.M)
    assert len(lines) > 20
    for line in lines:
        name, *arguments = shlex.split(line)
        cli.commands[name].make_context(name, arguments)


@pytest.mark.quick
def test_every_file_that_the_architecture_names_exists():
    names = re.findall(
        r"`([\w/*]+\.(?:[ch]pp|py|cmake|json))`", PAGES[ROOT / "docs/architecture.md"]
    )
    files = [
        f"/{file.relative_to(ROOT)}"
        for folder in ("benchmarks", "cmake", "include", "python", "src", "tests")
        for file in (ROOT / folder).rglob("*")
    ]
    assert len(names) > 30
    assert [name for name in names if not fnmatch.filter(files, f"*/{name}")] == []


def test_every_link_leads_somewhere():
    broken = []
    for page, text in PAGES.items():
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / path).resolve() if path else page
            titles = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.M)
            anchors = {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


@pytest.mark.quick
def test_the_format_page_has_the_numbers_that_the_code_has():
    source = (ROOT / "src/formats/recording/fields.hpp").read_text()
    in_code = {
        name: (kind, re.findall(r"f\((\d+), r\.(\w+)\)", fields))
        for kind, name, fields in re.findall(
            r"^(?:RECORD\((\d+), |FIELDS\()(?:\w+::)?(\w+),(.*?\))$", source, re.M | re.S
        )
    }
    in_page = {
        name: (kind, re.findall(r"(\d+) `(\w+)`", fields))
        for kind, name, fields in re.findall(
            r"^\|(?: (\d+) \|)? `([A-Z][a-z]\w+)`[^|]*\|([^|]*)\|",
            PAGES[ROOT / "docs/recording-format.md"],
            re.M,
        )
    }
    assert len(in_code) > 40
    assert in_page == in_code
