"""The answer of `memgauge fit`, for a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from rich.text import Text

from memgauge import _core
from memgauge._report_data import Located, ReportData
from memgauge.render.rows import row
from memgauge.render.terminal import report_lines
from memgauge.render.text import location, printable, source_line
from memgauge.render.withheld import withheld_lines

_MOST_CAVEATS = 8
_MOST_GPUS = 6
_ERRS = {"low": "may be too low", "either": "may be off either way"}


def _smallest(gpus: list[str]) -> str:
    if len(gpus) == len(_core.gpu_names()):
        return "every preset holds it"
    larger = f" and {len(gpus) - _MOST_GPUS} larger" if len(gpus) > _MOST_GPUS else ""
    return ", ".join(gpus[:_MOST_GPUS]) + larger


def fit_lines(
    report: ReportData, withheld: Mapping[tuple[str, ...], int], gpu: str
) -> Iterator[Text]:
    fit = report["fit"]
    started = min((process.started for process in report.processes), default=0)
    title = {
        True: ("FITS" if fit["complete"] else "FITS SO FAR", "bold green"),
        False: ("DOES NOT FIT", "bold red"),
        None: ("NO ANSWER", "bold yellow"),
    }[fit["fits"]]
    yield Text()
    yield Text.assemble(title, "  ", printable(f"on {gpu}: {fit['summary']}"))
    if fit["largest"] is not None:
        so_far = "" if fit["complete"] else ", for as long as the trials ran"
        yield row("Largest", f"{fit['largest']}{so_far}")
    stop = report.stop
    if fit["fits"] is None and stop is not None and stop.file is not None:
        yield row("At", location(stop) or "", source_line(stop, started))
    peaks = [
        device.peak_reserved or 0
        for process in report.processes
        for device in process.devices
        if device.device.startswith("cuda")
    ]
    if fit["fits"] is None and report.complete and any(peaks):
        yield row("So far", f"a peak of {_core.format_size(max(peaks))} reserved")
    if fit["needs"] is not None:
        yield row("GPUs", _smallest(fit["gpus"]) or "none of the presets holds it")
    if fit["tight_gpus"]:
        yield row("Perhaps", _smallest(fit["tight_gpus"]) + " (try with --gpu)")
    said = ""
    for fields in fit["caveats"][:_MOST_CAVEATS]:
        if fields["summary"] != said:
            yield row("" if said else "Caveats", f"{_ERRS[fields['errs']]}: {fields['summary']}")
        said = fields["summary"]
        if (place := Located(fields)).file is not None:
            yield row("", f"  {location(place)}", source_line(place, started))
    if len(fit["caveats"]) > _MOST_CAVEATS:
        yield row("", f"and {len(fit['caveats']) - _MOST_CAVEATS:,} more; see --json")
    yield from withheld_lines(withheld)
    if fit["fits"] is not None:
        yield Text()
        yield from report_lines(report, always_lines=True)
