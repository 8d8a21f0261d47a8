"""The HTML report, in a real browser that has no network."""

import json
import sys

import pytest
from IPython.core.formatters import DisplayFormatter
from playwright.sync_api import sync_playwright

import memgauge
from harness import PROGRAMS, MiB, Sandbox, device_of, need, verdict_of
from test_snapshots import take_snapshot

CASES = PROGRAMS.parent / "cases"
UNITS = {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}


@pytest.fixture(scope="module")
def browser():
    chromium = need("chromium", "chromium-browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_page(browser):
    context = browser.new_context(offline=True, viewport={"width": 1280, "height": 1400})
    context.set_default_timeout(120_000)
    faults = []

    def open_page(path):
        page = context.new_page()
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("request", lambda it: it.url == path.as_uri() or faults.append(it.url))
        page.goto(path.as_uri())
        page.locator("body[data-drawn]").wait_for()
        return page

    yield open_page
    context.close()
    assert faults == []


@pytest.fixture(scope="module")
def fragmented(tmp_path_factory):
    box = Sandbox(tmp_path_factory.mktemp("fragmented"))
    box.run(CASES / "case07.py", gpu=["--capacity", "2176MiB"], status=1)
    return box


def values(page, selector):
    cells = page.locator(f".panel:not([hidden]) {selector} data")
    return cells.evaluate_all("cells => cells.map(cell => Number(cell.value))")


def drawn_bytes(page, name):
    heights, unit = page.evaluate(
        """name => {
            const { data, layout } = document.getElementById("timeline");
            return [data.find(trace => trace.name === name).y, layout.yaxis.ticksuffix];
        }""",
        name,
    )
    return [round(height * UNITS[unit.strip()]) for height in heights]


def visible_seconds(page):
    begin, end = page.evaluate("document.getElementById('timeline').layout.xaxis.range")
    return end - begin


def assert_figures_match(page, report):
    process = report["processes"][report["focus"]]
    device = process["devices"][0]
    for key in ("peak_allocated", "peak_reserved"):
        assert values(page, f"[data-figure={key}]") == [device[key]]
    peak = device["at_peak"]
    categories = sorted(filter(None, peak["categories"].values()), reverse=True)
    assert values(page, "[data-table=categories]") == categories
    lines = [peak["workspaces"], *(line["bytes"] - line["workspaces"] for line in peak["lines"])]
    assert values(page, "[data-table=lines]") == sorted(filter(None, lines), reverse=True)
    stages = [each for each in process["stages"] if each["device"] == device["device"]]
    assert values(page, "[data-table=stages]")[::2] == [stage["peak"] for stage in stages]
    assert max(drawn_bytes(page, "allocated")) == device["peak_allocated"]
    assert page.evaluate("document.getElementById('flame').data[0].values[0]") == sum(categories)
    page.click("text=Whole run")
    assert max(drawn_bytes(page, "reserved")) == device["peak_reserved"]


def test_run_leaves_a_page_whose_figures_are_the_reports(fragmented, open_page):
    report = fragmented.report()
    page = open_page(fragmented.folder / "out/report.html")
    assert page.inner_text("h1").endswith(verdict_of(report)["summary"])
    assert_figures_match(page, report)
    assert page.inner_text(".panel:not([hidden]) [data-figure=peak_reserved] data").endswith(" MiB")
    assert "2,000 MiB" in page.locator("#timeline .ytick").all_text_contents()
    failure = device_of(report["processes"][0])["last_oom"]
    holes = page.locator("#segments .free").evaluate_all(
        "holes => holes.map(hole => Number(hole.dataset.bytes))"
    )
    assert max(holes) == failure["largest_hole"]
    assert sum(holes) == failure["reserved"] - failure["allocated"]


def test_zoom_hover_and_the_choices_work(fragmented, open_page):
    page = open_page(fragmented.folder / "out/report.html")
    peak = page.inner_text(".panel:not([hidden]) [data-figure=peak_allocated] data")
    at_first = visible_seconds(page)
    chart = page.locator("#timeline").bounding_box()
    page.mouse.move(chart["x"] + 400, chart["y"] + 150)
    page.mouse.down()
    page.mouse.move(chart["x"] + 600, chart["y"] + 150, steps=4)
    page.mouse.up()
    assert visible_seconds(page) < at_first / 4
    page.mouse.dblclick(chart["x"] + 500, chart["y"] + 150)
    assert visible_seconds(page) == pytest.approx(at_first)

    page.click("text=Peak step")
    mark = page.locator("#timeline .scatterlayer .point").first.bounding_box()
    page.mouse.move(mark["x"] + mark["width"] / 2, mark["y"] + 40)
    assert f"allocated (the peak)\n{peak}" in page.inner_text("#tip")
    assert "case07.py:20" in page.inner_text("#tip")

    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.click("#theme")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light
    page.click("#choices >> text=cpu")
    on_cpu = device_of(fragmented.main_process(), "cpu")["peak_allocated"]
    assert values(page, "[data-figure=peak_allocated]") == [on_cpu]
    assert max(drawn_bytes(page, "allocated")) == on_cpu

    page.set_viewport_size({"width": 400, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 400")


def test_leaked_memory_has_a_colour_of_its_own(box, open_page):
    script = box.write("""
        import torch, memgauge
        table = torch.empty(10 << 20, device="cuda")
        kept = []
        for _ in range(30):
            kept.append(torch.empty(1 << 20, device="cuda"))
            memgauge.step()
    """)
    box.run(script, gpu=[])
    page = open_page(box.folder / "out/report.html")
    assert_figures_match(page, box.report())
    # The areas are stacked.
    assert max(drawn_bytes(page, "leaked")) == 120 * MiB
    assert max(drawn_bytes(page, "other")) == 160 * MiB
    blocks = page.locator("#segments .leaked")
    assert sum(blocks.evaluate_all("all => all.map(it => Number(it.dataset.bytes))")) == 120 * MiB
    assert blocks.first.evaluate("it => getComputedStyle(it).backgroundColor") == "rgb(213, 94, 0)"
    assert "leaked · 120 MiB" in page.evaluate("document.getElementById('flame').data[0].labels")
    assert "other (120 MiB leaked)" in page.inner_text(
        ".panel:not([hidden]) [data-table=categories]"
    )


def test_no_caption_is_cut(fragmented, open_page):
    page = open_page(fragmented.folder / "out/report.html")
    captions = page.locator(".panel:not([hidden]) .figures .quiet")
    assert "RAM (RSS) of this process" in captions.all_inner_texts()
    for width in (1200, 1040, 400):
        page.set_viewport_size({"width": width, "height": 800})
        cut = "all => all.filter(it => it.scrollWidth > it.clientWidth).map(it => it.innerText)"
        assert captions.evaluate_all(cut) == []


def test_a_snapshot_has_a_page(box, open_page):
    take_snapshot(box, 3)
    box.memgauge("report", "snapshot.pickle", "--html", "page.html")
    assert_figures_match(open_page(box.folder / "page.html"), box.report("snapshot.pickle"))


@pytest.mark.parametrize(("ink", "paper"), [("0, 0, 0", "white"), ("255, 255, 255", "#111")])
def test_a_notebook_shows_a_report_in_its_own_theme(fragmented, browser, ink, paper):
    shown, _ = DisplayFormatter().format(memgauge.load(fragmented.folder / "out"))
    assert shown["text/plain"].startswith("OUT OF MEMORY: FRAGMENTATION")
    assert len(shown["text/html"]) < 150_000
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.set_content(f'<body style="color:rgb({ink});background:{paper}">{shown["text/html"]}')
        assert page.inner_text("body").startswith("OUT OF MEMORY: FRAGMENTATION")
        colours = (
            "all => all.map(it => getComputedStyle(it)[it.ownerSVGElement ? 'fill' : 'color'])"
        )
        assert set(page.locator("td, td span, svg text").evaluate_all(colours)) == {f"rgb({ink})"}
        assert page.locator("svg path[fill^='#']").first.bounding_box()["height"] > 50


def test_ranks_stand_side_by_side(box, open_page):
    script = box.write("""
        import os, torch, memgauge
        for _ in range(9):
            torch.empty((1 + int(os.environ["RANK"])) << 20, dtype=torch.uint8)
            memgauge.step()
    """)
    box.run("torchrun", "--standalone", "--nproc-per-node", 2, script)
    page = open_page(box.folder / "out/report.html")
    peaks = page.locator("[data-table=ranks] td:nth-child(4) data").all_inner_texts()
    assert peaks == ["1.0 MiB", "2.0 MiB"]
    assert page.evaluate("document.getElementById('ranks').data.length") == 2
    page.click("#choices >> text=rank 0")
    assert max(drawn_bytes(page, "allocated")) == 1 << 20


@pytest.mark.parametrize("command", [["true"], [sys.executable, "-c", "pass"]])
def test_a_run_without_tensors_has_a_page_too(box, open_page, command):
    box.run(*command)
    assert open_page(box.folder / "out/report.html").inner_text("h1")


def test_names_stay_text(box, open_page):
    box.run(PROGRAMS / "hostile_names.py", gpu=[])
    page = open_page(box.folder / "out/report.html")
    names = json.loads((PROGRAMS / "hostile_names.json").read_text())
    listed = page.inner_text(".panel:not([hidden]) [data-table=stages]")
    assert all(name in listed for name in names if name.isprintable())
    assert "\\x1b[2J" in listed
    chart = page.locator("#timeline").bounding_box()
    for x in range(90, int(chart["width"]), 40):
        page.mouse.move(chart["x"] + x, chart["y"] + 150)
        assert page.locator("#tip :is(img, a, script)").count() == 0
    assert "<b>" in page.locator("#flame").text_content()
    assert page.locator("main :is(img, a, script)").count() == 0


def test_a_page_replaces_only_a_page(fragmented):
    precious = fragmented.write("print('mine')", "precious.py")
    refusal = fragmented.memgauge("report", "out", "--html", precious, status=2)
    assert "is not a memgauge page" in refusal.stderr
    assert precious.read_text() == "print('mine')"
    for _ in range(2):
        fragmented.memgauge("report", "out", "--html", "again.html")


def test_a_spike_of_microseconds_is_wide_enough_to_see(box, open_page):
    script = box.write("""
        import time, torch, memgauge
        for _ in range(4):
            torch.empty(800 << 20, dtype=torch.uint8)
            time.sleep(0.3)
            memgauge.step()
    """)
    box.run(script)
    page = open_page(box.folder / "out/report.html")
    times = page.evaluate("document.getElementById('timeline').data[0].x")
    levels = drawn_bytes(page, "allocated")
    top = levels.index(800 << 20)
    assert times[top + 1] - times[top] > visible_seconds(page) / 1280


def test_a_verdict_on_the_host_leads_with_the_host(box, open_page):
    box.run(CASES / "case05.py")
    page = open_page(box.folder / "out/report.html")
    assert page.inner_text("#choices [aria-pressed=true]") == "host"
    workers = [p["peak_rss"] for p in box.report()["processes"] if p["role"] == "worker"]
    assert values(page, "[data-table=workers]")[0] == max(workers)


def test_a_snapshot_without_a_trace_gets_no_history(box, open_page):
    box.python(
        """
        import torch
        kept = torch.empty(1 << 20, device="cuda")
        torch.cuda.memory._dump_snapshot("still.pickle")
        """,
        gpu=["--allow-writes"],
    )
    assert "no history" in box.memgauge("report", "still.pickle", "--html", "page.html").stdout
    page = open_page(box.folder / "page.html")
    assert (page.is_visible("#timeline"), page.is_visible("#segments")) == (False, True)


def test_the_table_of_tensors_has_the_reports_rows_and_sorts(box, open_page):
    script = PROGRAMS.parent / "causes/attention_math_path.py"
    box.run(script, gpu=["--capacity", "2GiB"], status=1)
    rows = device_of(box.main_process())["at_failure"]["tensors"]
    page = open_page(box.folder / "out/report.html")
    assert "ATTENTION MATRIX" in page.inner_text("h1")
    table = page.locator(".panel:not([hidden]) [data-table=tensors]")
    assert "float32[64, 1024, 1024]" in table.locator("tbody tr").first.inner_text()
    sizes = "[data-table=tensors] td:nth-child(1)"
    assert values(page, sizes) == [row["bytes"] for row in rows]
    table.get_by_role("button", name="Size").click()
    assert values(page, sizes) == sorted(row["bytes"] for row in rows)
    table.get_by_role("button", name="Count").click()
    counts = sorted((row["count"] for row in rows if row["count"]), reverse=True)
    assert values(page, "[data-table=tensors] td:nth-child(2)") == counts
    table.get_by_role("button", name="Operator").click()
    operators = table.locator("td:nth-child(5)").all_inner_texts()
    assert operators[0] == min(filter(None, operators))
    assert operators[-1] == ""
