"""Each folder uses only what docs/architecture.md says that it may."""

import graphlib
import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.quick

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "src"
ROWS = re.findall(
    r"^\| `([a-z_/]+)` \|.*\| (.*) \|$", (ROOT / "docs/architecture.md").read_text(), re.M
)
PLAIN_VALUES = {"memgauge/error.hpp", "memgauge/figures.hpp", "memgauge/report.hpp"}


def includes_in(folder):
    for file in (SOURCE / folder).glob("*.[ch]*"):
        for name in re.findall(r'^#include [<"](.*)[>"]', file.read_text(), re.M):
            yield file.relative_to(ROOT), name


def test_every_folder_includes_only_the_layers_that_it_may():
    folders = [folder for folder, _ in ROWS]
    assert set(folders) == {
        str(file.parent.relative_to(SOURCE)) for file in SOURCE.rglob("*.[ch]*")
    }
    breaches = []
    for place, (folder, may_use) in enumerate(ROWS):
        allowed = {folder, *re.findall(r"`(.*?)`", may_use)}
        if may_use == "all above":
            allowed.update(folders[:place])
        elif may_use != "nothing at all":
            allowed.update(("system", "model"))
        for file, name in includes_in(folder):
            owner = "model" if name in PLAIN_VALUES else name.rpartition("/")[0]
            owner = "api" if owner == "memgauge" else owner
            if owner in folders and owner not in allowed:
                breaches.append(f"{file} includes {name}")
    assert breaches == []


def test_only_two_folders_know_python_and_nothing_knows_pytorchs_headers():
    for folder, _ in ROWS:
        for file, name in includes_in(folder):
            assert not name.startswith(("torch/", "c10/", "ATen/")), file
            if name.startswith(("Python.h", "nanobind/")):
                assert folder in ("bindings", "cpython"), file
            assert folder == "cpython" or not name.startswith("internal/pycore"), file


def test_the_pure_layers_do_no_input_or_output():
    for folder, _ in ROWS:
        if not folder.startswith(("model", "ledger", "tracking", "analysis")):
            continue
        for file, name in includes_in(folder):
            assert name not in ("fstream", "iostream", "filesystem", "cstdio", "unistd.h"), file


def test_python_unpickles_nothing():
    for file in (ROOT / "python").rglob("*.py"):
        assert not re.search(r"import pickle|from pickle|torch\.load\(", file.read_text()), file


def test_python_has_no_circle_of_imports_even_inside_functions():
    files = {
        ".".join(file.relative_to(ROOT / "python").with_suffix("").parts).removesuffix(
            ".__init__"
        ): file
        for file in (ROOT / "python").rglob("*.py")
    }
    imports = {name: set() for name in files}
    for name, file in files.items():
        for module, names in re.findall(
            r"from (memgauge[\w.]*) import (\([^)]*|.*)", file.read_text()
        ):
            for each in re.findall(r"(?<!as )\b(?!as )\w+", names):
                target = f"{module}.{each}"
                # Not the extension, or the package's version.
                if not target.startswith(("memgauge._core", "memgauge.__version__")):
                    imports[name].add(target if target in files else module)
    assert "memgauge.render.terminal" in imports["memgauge._report"]
    graphlib.TopologicalSorter(imports).prepare()
