"""The markers and `pytest --memgauge`, in a real pytest."""

import re
import sys
from xml.etree import ElementTree

import pytest

from harness import emulated

pytestmark = pytest.mark.own_start

SUITE = """
    import logging, unittest
    import pytest, torch
    import library

    limit, no_leaks = pytest.mark.memory_limit, pytest.mark.no_tensor_leaks
    KEPT = []

    def block(mib, device="cuda"):
        return torch.empty(mib << 20, dtype=torch.uint8, device=device)

    @pytest.fixture
    def model():
        return torch.nn.Linear(1024, 1024).cuda()

    @pytest.fixture(scope="session")
    def shared():
        return {"large": block(64)}

    def test_large_and_unmarked():
        KEPT.append(block(512))
        block(1024)

    @limit("3MiB")
    def test_passes_with_a_first_product():
        x = torch.empty(512, 512, device="cuda")
        x @ x

    @limit(21 << 20)
    def test_passes_at_the_limit_beside_a_fixture(shared):
        block(21)

    @limit("100MiB")
    def test_fails_though_it_frees_older_tensors():
        KEPT.clear()
        small = block(8)
        large = block(128)

    @limit("1GiB", device="cuda")
    def test_fails_without_using_the_gpu():
        block(1, "cpu")

    @limit("1GiB")
    @limit("1MiB", device="cpu")
    def test_fails_on_the_cpu():
        block(2), block(2, "cpu")

    @limit("2 bananas")
    def test_fails_for_its_size(): pass

    @limit()
    def test_fails_without_a_size(): pass

    @limit("1MiB")
    def test_fails_by_itself():
        assert block(2) is None

    @limit("1MiB")
    def test_is_skipped():
        pytest.skip()

    @limit("1MiB")
    class TestClass:
        @limit("4MiB")
        def test_passes_with_its_own_limit(self):
            block(4)

    class Case(unittest.TestCase):
        @limit("1MiB")
        def test_fails_in_unittest(self):
            block(2)

        @no_leaks
        def test_passes_with_an_attribute(self):
            self.kept = block(2)

    @no_leaks
    def test_passes_with_gradients_and_a_cycle(model, shared):
        model(torch.ones(4, 1024, device="cuda")).sum().backward()
        cycle = [block(2)]
        cycle.append(cycle)

    @no_leaks
    def test_fails_for_a_global():
        KEPT.append(block(6))

    @no_leaks
    def test_fails_for_a_library(request, monkeypatch):
        library.CACHE["key"] = block(3, "cpu")

    @no_leaks
    def test_fails_for_a_lasting_fixture(model, shared):
        model.also = shared["more"] = block(5)

    @no_leaks(allow="2MiB")
    def test_passes_with_an_allowance():
        KEPT.append(block(2))

    @limit("4MiB")
    @pytest.mark.parametrize("mib", [
        pytest.param(2, marks=limit("1MiB"), id="fails"), pytest.param(6, marks=limit("8MiB"))
    ])
    def test_a_parameters_limit(mib):
        block(mib)

    @pytest.fixture
    def factory():
        made = []
        yield lambda: made.append(block(2))

    @no_leaks
    def test_passes_with_cleaning_up(request, monkeypatch, factory):
        factory()
        monkeypatch.setitem(library.CACHE, "for now", block(2))
        KEPT.append(block(2))
        request.addfinalizer(KEPT.pop)
        logging.warning("made %s", torch.ones(3))

    @no_leaks(device="cuda")
    def test_fails_without_a_tensor_to_check(): pass
"""


def run_pytest(box, *options, prefix=(), status=1):
    """Also gives each test's failure, or None."""
    command = [
        *prefix,
        sys.executable,
        "-m",
        "pytest",
        "--strict-markers",
        "-p",
        "no:cacheprovider",
    ]
    done = box.execute(*command, "--junitxml", "/dev/stderr", *options, status=status)
    results = ElementTree.fromstring(re.search("<testsuites.*</testsuites>", done.stderr, re.S)[0])
    failures = {case.get("name"): case.findtext("failure") for case in results.iter("testcase")}
    return done.stdout, failures


@pytest.mark.parametrize("workers", ["0", "2"])
def test_the_markers_on_the_virtual_gpu(box, workers):
    box.write("CACHE = {}", "library.py")
    box.write(SUITE, "test_suite.py")
    output, failures = run_pytest(
        box, "-n", workers, "-W", "error::pytest.PytestWarning", "--memgauge", prefix=emulated()
    )
    assert " error" not in output.splitlines()[-1]
    assert len(failures) == 22
    assert {name for name in failures if failures[name]} == {n for n in failures if "fails" in n}
    expected = {
        "though_it_frees_older_tensors": (
            r"peaked at 136 MiB on cuda:0, over its limit of 100 MiB\n"
            r".*\n136 MiB  test_suite.py:9  return torch.empty\("
        ),
        "without_using_the_gpu": "allocated nothing on cuda",
        "on_the_cpu": "peaked at 2.0 MiB on cpu",
        "for_its_size": r"\Amemory_limit: .*'2 bananas'.*\Z",
        "without_a_size": r"\Amemory_limit: .*'size'\Z",
        "by_itself": "AssertionError",
        "in_unittest": "peaked at 2.0 MiB",
        "for_a_global": r"left 6.0 MiB on cuda:0, held by `KEPT\[\d\]`",
        "for_a_library": r"left 3.0 MiB on cpu, held by `library.CACHE\['key'\]`",
        "for_a_lasting_fixture": r"held by `shared\['more'\]`",
    }
    for name, pattern in expected.items():
        assert re.search(pattern, failures[f"test_fails_{name}"]), name
    listing = output.partition("took the most memory")[2].splitlines()
    assert re.match(r" *1,536 MiB  cuda:0  test_suite.py::test_large_and_unmarked ", listing[1])
    assert re.match(r" *136 MiB  cuda:0 .*older_tensors  \(most at test_suite.py:9\)", listing[2])


def test_without_a_gpu_the_limit_is_on_the_cpu(box):
    box.write(
        """
        import pytest, sys, torch
        EARLY = torch.empty(1 << 24)
        def test_nothing_is_loaded_for_others():
            assert "memgauge" not in sys.modules
        @pytest.mark.memory_limit("1MiB")
        def test_over():
            torch.empty(1 << 19)
        @pytest.mark.memory_limit("2MiB")
        def test_under():
            torch.empty(1 << 19)
        """,
        "test_suite.py",
    )
    _, failures = run_pytest(box)
    assert [name for name in failures if failures[name]] == ["test_over"]
    assert "peaked at 2.0 MiB on cpu" in failures["test_over"]
