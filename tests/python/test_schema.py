"""The report is written out as C++ structs, JSON, Python classes and docs. All four agree."""

import inspect
import re
import types
import typing
from pathlib import Path

import pytest

import memgauge
from memgauge import _report_data

pytestmark = pytest.mark.quick

ROOT = Path(__file__).parents[2]
STRUCTS = dict(
    re.findall(
        r"^struct (\w+) \{(.*?)^\};",
        (ROOT / "include/memgauge/report.hpp").read_text(),
        re.M | re.S,
    )
)
WRITERS = dict(
    re.findall(
        r"^\S+ (?:json_of|line_json|to_json)\(const (?:std::\w+<)?(\w+)>?& [^)]+\) \{(.*?)\}\n\n",
        (ROOT / "src/formats/export/report_json.cpp").read_text(),
        re.M | re.S,
    )
)
# Each struct's Python class, or None for a plain dict, and the page and section that list its keys.
PARTS = {
    "Report": ("ReportData", "report.md", "The report"),
    "FirstFailure": ("FirstFailure", "report.md", "The report"),
    "Finding": ("Finding", "report.md", "Finding"),
    "Evidence": ("Evidence", "report.md", "Finding"),
    "HostReport": ("Host", "report.md", "Host"),
    "ProcessReport": ("Process", "report.md", "Process"),
    "PinnedReport": (None, "report.md", "Process"),
    "DeviceReport": ("Device", "report.md", "Device"),
    "SourceLine": ("Located", "report.md", "Device"),
    "Place": ("Place", "report.md", "Device"),
    "PeakReport": ("Peak", "report.md", "Device"),
    "Categories": (None, "report.md", "Device"),
    "LineBytes": ("Line", "report.md", "Device"),
    "LibraryLine": ("LibraryLine", "report.md", "Device"),
    "TensorRow": ("Tensors", "report.md", "Tensors"),
    "ModuleBytes": ("Module", "report.md", "Device"),
    "FailedRequest": ("FailedRequest", "report.md", "Device"),
    "AfterSteps": (None, "report.md", "Device"),
    "TrendPoint": ("TrendPoint", "report.md", "Device"),
    "Breakdown": ("Breakdown", "report.md", "Device"),
    "StageReport": ("StageRow", "report.md", "Stage"),
    "CellReport": ("CellRow", "report.md", "Cell"),
    "Stop": ("Stop", "fit.md", None),
    "Fit": (None, "fit.md", None),
    "Caveat": ("Caveat", "fit.md", None),
}
NOT_IN_JSON = {"LineBytes.signature", "ProcessReport.recording", "HostReport.recording"}
INLINED = {"where": "SourceLine", "place": "Place"}


def keys_of_struct(name):
    keys = set()
    for member in re.findall(r"^  [\w:<>]+ (\w+)(?:\{\}| = .*)?;$", STRUCTS[name], re.M):
        if member in INLINED:
            keys |= keys_of_struct(INLINED[member])
        elif f"{name}.{member}" not in NOT_IN_JSON:
            keys.add(member)
    if name == "TensorRow":
        return keys - {"made_by"} | {"operator"}
    if name == "Report":
        return keys - {"is_virtual"} | {"virtual", "schema"}
    return keys | {"caveats"} if name == "Fit" else keys


def keys_of_writer(name):
    body = WRITERS[name]
    keys = set(re.findall(r'[{\[]"(\w+)"(?:\]|,\s+[^"\s])', body))
    if name != "SourceLine" and "line_json(" in body:
        keys |= keys_of_writer("SourceLine")
    return (
        keys | keys_of_writer("Place") if re.search(r"json_of\(\w+(\.|->)place\)", body) else keys
    )


def test_every_struct_and_class_is_compared():
    assert set(PARTS) == set(STRUCTS)
    classes = {name for name, value in vars(_report_data).items() if inspect.isclass(value)}
    assert classes - {"Part"} == {name for name, *_ in PARTS.values() if name}


@pytest.mark.parametrize("struct", PARTS)
def test_the_four_copies_have_the_same_keys(struct):
    python_class, page, section = PARTS[struct]
    keys = keys_of_struct(struct)
    assert keys_of_writer(struct) == keys
    if python_class:
        # Only `fit --json` has "fit".
        assert set(typing.get_type_hints(getattr(_report_data, python_class))) == keys - {"fit"}
    text = (ROOT / "docs" / page).read_text()
    if section:
        text = re.search(rf"^#+ {section}\n(.*?)(?=^#|\Z)", text, re.M | re.S)[1]
    documented = set(re.findall(r"(\w+)`", text))
    assert keys - documented - {"unknown"} == set()  # The page's first lines explain `unknown`.


def has_type(value, declared):
    origin, arguments = typing.get_origin(declared), typing.get_args(declared)
    if origin is types.UnionType:
        return any(has_type(value, each) for each in arguments)
    if origin in (list, dict):
        items = value.values() if isinstance(value, dict) else value
        return isinstance(value, origin) and all(has_type(item, arguments[-1]) for item in items)
    if isinstance(value, _report_data.Part) and isinstance(value, declared):
        for key, inner in typing.get_type_hints(declared).items():
            assert has_type(getattr(value, key), inner), f"{declared.__name__}.{key}"
        return True
    return type(value) is declared


@pytest.mark.parametrize("run", ["leak", "fragmentation", "two_ranks", "workers", "killed"])
def test_real_reports_have_the_declared_types(run):
    assert has_type(memgauge.load(ROOT / "tests/fixtures/release-0.1" / run), memgauge.Report)
