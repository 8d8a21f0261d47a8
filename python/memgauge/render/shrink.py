"""The answer of `memgauge shrink`, for a terminal and for the page."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rich.text import Text

from memgauge._core import format_size as size
from memgauge._report_data import ReportData
from memgauge.render.rows import row
from memgauge.render.statements import may_hold_secret
from memgauge.render.summary import Summary
from memgauge.render.text import file_and_line, location, printable
from memgauge.render.withheld import withheld_lines

Fields = Mapping[str, Any]
_TITLES = {True: ("FITS", "green"), False: ("DOES NOT FIT", "red"), None: ("NO ANSWER", "yellow")}
_NOT_TRIED = {"failed": "Failed", "not_possible": "Not tried"}
_LISTED = {
    "already_on": "in use already",
    "not_needed": "little or nothing to save",
    "unwanted": "left out with --skip",
    "interrupted": "shrink was stopped first",
}


def saving(result: Fields, tried: Fields) -> str:
    share = 1 - tried["peak_reserved"] / result["baseline"]["peak_reserved"]
    return f"{min(max(share, 0), 0.99):.0%}"  # Rounding must not claim that all is saved.


def fits_word(result: Fields, tried: Fields) -> str:
    if tried["fits"]:
        return "tight" if tried["peak_reserved"] > result["capacity"] else "yes"
    return "?" if tried["fits"] is None else "no"


def edit_of(change: Fields) -> str:
    place = f"{file_and_line(change['file'], change['line'])}  " if change["file"] else ""
    return f"{place}{change['edit']}"


def summary_of(plan: Fields) -> str:
    return " + ".join(each["summary"] for each in plan["details"])


def plan_lines(plan: Fields) -> Iterator[str]:
    """All that was done for it: edited lines, and how the program was started."""
    for each in plan["lines"]:
        yield file_and_line(each["file"], each["line"])
        for line in each["text"]:
            yield f"{line[0]} (this line may hold a secret)" if may_hold_secret(line) else line
    yield from _starting_lines(plan)


def _starting_lines(plan: Fields) -> Iterator[str]:
    for name, value in plan["environment"].items():
        yield f"export {name}={shlex.quote(value)}"
    if plan["arguments"]:
        yield f"add to the command: {shlex.join(plan['arguments'])}"
    if plan["world_size"]:
        yield f"start {plan['world_size']} ranks, as with torchrun"


def remarks(result: Fields) -> Iterator[tuple[str, str]]:
    """What the table leaves unsaid, with labels."""
    if any(fits_word(result, each) == "tight" for each in result["remedies"] if each["saves"]):
        yield "Tight", "it fits only because PyTorch frees its cache when the GPU is full"
    if idle := [each["summary"] for each in result["remedies"] if not each["saves"]]:
        yield "No saving", ", ".join(idle)
    for kind, label in _NOT_TRIED.items():
        for each in result["skipped"]:
            if each["kind"] == kind:
                yield label, f"{each['change']}: {each['reason']}"
    # A change that is of no use alone may be of use beside others.
    chosen = (result["plan"] or result["best"] or {"changes": []})["changes"]
    others = [each for each in result["skipped"] if each["change"] not in chosen]
    for kind, reason in _LISTED.items():
        if names := [each["change"] for each in others if each["kind"] == kind]:
            yield "Not tried", f"{', '.join(names)}: {reason}"


def conclusion(result: Fields) -> tuple[str, str, Fields | None]:
    """A label, a sentence, and the changes that it is about."""
    plan, best = result["plan"], result["best"]
    changes = summary_of(plan or best or {"details": []})
    if plan:
        tried = "measured" if plan["confirmed"] else "measured for a few steps only"
        doubt = "; on a real GPU that is too close to call" if plan["certain"] is False else ""
        fits = f"needs {size(plan['peak_reserved'])} and fits"
        if fits_word(result, plan) == "tight":
            fits = f"just fits, with {size(plan['peak_allocated'])} of tensors"
        return "Plan", f"{changes}: then it {fits} ({tried}){doubt}", plan
    if result["baseline"]["fits"]:
        return "Plan", "none is needed", None
    label = "No plan" if result["complete"] else "So far"
    if not best:
        return label, "none of these changes stops the growth", None
    if best["failure"]:
        sentence = f"with {changes}, the first steps fit, but later {best['failure']}"
        return label, f"{sentence}. If a change caused that, leave it out with --skip", best
    gpu = (
        f"the smallest GPU for that is {best['gpu']}" if best["gpu"] else "no single GPU holds that"
    )
    reached = f"the best is {changes}" if changes else "no change helps"
    return label, f"{reached}: {size(best['peak_reserved'])}; {gpu}", best


def plan_notes(plan: Fields) -> Iterator[tuple[str, str]]:
    """With labels."""
    if costs := [each["cost"] for each in plan["details"] if each["cost"] != "nothing"]:
        yield "Costs", "; ".join(dict.fromkeys(costs))
    yield from (("Check", text) for each in plan["details"] for text in each["cautions"])


def _table(result: Fields) -> Iterator[Text]:
    rows = [each for each in result["remedies"] if each["saves"]]
    width = max((len(printable(each["summary"])) for each in rows), default=0)
    if rows:
        yield Text()
        yield Text(
            f"{'Change':{width}}  {'Needs':>10}  {'Tensors':>10}  Saves  Fits   Costs", style="bold"
        )
    for each in rows:
        needs, tensors = size(each["peak_reserved"]), size(each["peak_allocated"])
        yield Text.assemble(
            f"{printable(each['summary']):{width}}  {needs:>10}  {tensors:>10}",
            f"  {saving(result, each):>5}  ",
            (f"{fits_word(result, each):5}", "green" if each["fits"] else ""),
            f"  {each['cost']}",
        )
        yield Text(f"  {printable(edit_of(each))}", style="dim")


def _cause_lines(report: ReportData) -> Iterator[Text]:
    """The fix may be one that only the user can make."""
    verdict = Summary(report).verdict
    if verdict and (verdict.cause or verdict.kind not in ("too_large", "fragmentation")):
        yield row("Cause", verdict.summary + (f" ({location(verdict)})" if verdict.file else ""))
        yield row("Fix", verdict.advice)


def shrink_lines(
    result: Fields, report: ReportData, withheld: Mapping[tuple[str, ...], int], folder: Path | None
) -> Iterator[Text]:
    title, color = _TITLES[result["baseline"]["fits"]]
    if result["baseline"]["fits"] and report.stop:
        title += " SO FAR"
    yield Text()
    summary = printable(f"on {result['gpu']}: {result['summary']}")
    yield Text.assemble((title, f"bold {color}"), "  ", summary)
    if result["baseline"]["fits"] is None:
        yield from withheld_lines(withheld)
        return
    yield from _table(result)
    yield Text()
    yield from (row(*each) for each in remarks(result))
    yield Text()
    label, sentence, chosen = conclusion(result)
    yield row(label, sentence)
    for line in plan_lines(chosen) if chosen else ():
        style = {"+ ": "green", "- ": "red"}.get(line[:2], "")
        yield Text(printable(f"  {line.expandtabs(4)}"), style=style)
    yield from (row(*each) for each in (plan_notes(chosen) if chosen else ()))
    if safer := result["safer"]:
        yield row("Safer", f"{summary_of(safer)}: {size(safer['peak_reserved'])}")
    if not result["plan"] and not result["baseline"]["fits"]:
        yield from _cause_lines(report)
    if folder is not None:
        yield row("Details", os.path.join(folder, "report.html"))
        if result["plan"] and result["plan"]["patch"]:
            yield row("Apply", f"patch -p1 < {shlex.quote(os.path.join(folder, 'plan.patch'))}")
            yield from (row("", line) for line in _starting_lines(result["plan"]))
