"""The answer of `memgauge fit`, for a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from rich.text import Text

from memgauge import _core
from memgauge._core import format_size as size
from memgauge._report_data import Device, Located, Process, ReportData
from memgauge.render import details
from memgauge.render.rows import row
from memgauge.render.terminal import report_lines
from memgauge.render.text import location, printable, source_line
from memgauge.render.withheld import withheld_lines

_MOST_CAVEATS = 8
_MOST_GPUS = 6
_ERRS = {"low": "the need may be higher", "either": "the need may be higher or lower"}


def _smallest(gpus: list[str]) -> str:
    if len(gpus) == len(_core.gpu_names()):
        return f"every GPU that memgauge knows, from the {gpus[0]} up"
    larger = f" and {len(gpus) - _MOST_GPUS} larger" if len(gpus) > _MOST_GPUS else ""
    return ", ".join(gpus[:_MOST_GPUS]) + larger


def _title(fit: Mapping[str, Any]) -> tuple[str, str]:
    if fit["fits"] is None:
        return "NO ANSWER", "bold yellow"
    if not fit["certain"]:
        return "TOO CLOSE TO CALL", "bold yellow"
    if not fit["fits"]:
        return "DOES NOT FIT", "bold red"
    return "FITS" if fit["complete"] else "FITS SO FAR", "bold green"


def _caveat_lines(caveats: list[dict[str, Any]], process: Process | None) -> Iterator[Text]:
    said = ""
    for fields in caveats[:_MOST_CAVEATS]:
        if fields["summary"] != said:
            by = f" by {size(fields['size'])}" if fields["size"] and not fields["file"] else ""
            text = f"{_ERRS[fields['errs']]}{by}: {fields['summary']}"
            yield row("" if said else "Caveats", text)
        said = fields["summary"]
        if (place := Located(fields)).file is not None:
            yield row("", f"  {location(place)}", source_line(place, process))
    if len(caveats) > _MOST_CAVEATS:
        yield row("", f"and {len(caveats) - _MOST_CAVEATS:,} more; see --json")
    if any("invented" in each["summary"] for each in caveats):
        yield row("", "The virtual GPU does not compute a model's results, so it invents them.")


def _peak_lines(label: str, lead: str, device: Device, process: Process) -> Iterator[Text]:
    reserved = size(device.peak_reserved or device.peak_allocated)
    yield row(label, f"{lead} {size(device.peak_allocated)} allocated, {reserved} reserved")
    yield from details.place_lines(device.at_peak, process)
    yield from details.category_lines(device)
    yield from details.line_lines(device, process, 3, inside=False)


def _need_lines(fit: Mapping[str, Any]) -> Iterator[Text]:
    low, high = map(size, fit["needs_range"])
    yield row("Needs", f"{size(fit['needs'])}; on a real GPU, probably {low} to {high}")
    if fit["host_needs"] is not None:
        yield row("RAM", f"it needs about {size(fit['host_needs'])} of RAM for each process")
    if not any(caveat["kind"] == "offload" for caveat in fit["caveats"]):
        yield row("Fits on", _smallest(fit["gpus"]) or "no single GPU that memgauge knows")
    if fit["tight_gpus"]:
        why = "the tensors fit, but with little to spare; check with --gpu"
        yield row("Too close", f"{_smallest(fit['tight_gpus'])}: {why}")


def fit_lines(
    report: ReportData, withheld: Mapping[tuple[str, ...], int], gpu: str
) -> Iterator[Text]:
    fit = report["fit"]
    first = min(report.processes, key=lambda process: process.started, default=None)
    yield Text()
    yield Text.assemble(_title(fit), "  ", printable(f"on {gpu}: {fit['summary']}"))
    if fit["largest"] is not None:
        so_far = "" if fit["complete"] else ", for as long as the trials ran"
        yield row("Search", f"the largest value that fits is {fit['largest']}{so_far}")
    stop = report.stop
    if fit["fits"] is None and stop is not None and stop.file is not None:
        yield row("At", location(stop) or "", source_line(stop, first))
    gpus = [
        (device, process)
        for process in report.processes
        for device in process.devices
        if device.device.startswith("cuda") and device.peak_reserved
    ]
    fullest = max(gpus, key=lambda each: each[0].peak_reserved or 0, default=None)
    if fit["fits"] is None and report.complete and fullest:
        yield from _peak_lines("So far", "it peaks at", *fullest)
    if fit["needs"] is not None:
        yield from _need_lines(fit)
    # The headline has said that weights were offloaded.
    said = ("offload",) if fit["fits"] else ()
    caveats = [each for each in fit["caveats"] if each["matters"] and each["kind"] not in said]
    yield from _caveat_lines(caveats, first)
    yield from withheld_lines(withheld)
    if fit["fits"] is not None:
        yield Text()
        yield from report_lines(report, always_lines=fit["full_size"] is None)
    if fit["full_size"] is not None:
        yield Text()
        lead = "on a GPU with unlimited memory, it peaks at"
        yield from _peak_lines("Full size", lead, Device(fit["full_size"]), report.processes[0])
