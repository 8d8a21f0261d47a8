"""What `shrink` has found, as the fields of its JSON. Every view is made from these."""

from __future__ import annotations

import os
from typing import Any

from memgauge import _core, remedies
from memgauge.cli.shrink_search import ChangeSet, Findings, key_of
from memgauge.remedies import Change


def _figures(peak: _core.PeakContents | None, fits: bool | None) -> dict[str, Any]:
    return {
        "peak_allocated": peak and peak.allocated,
        "peak_reserved": peak and peak.reserved,
        "fits": fits,
    }


def _described(remedy: _core.Remedy, change: Change) -> dict[str, Any]:
    file, line = remedies.place_of(change)
    return {
        "change": remedy.name,
        "summary": change.summary,
        "cost": change.cost,
        "changes_results": change.changes_results,
        "cautions": list(change.cautions),
        "edit": change.instruction,
        "file": file,
        "line": line,
    }


def _tried(findings: Findings, changes: ChangeSet) -> dict[str, Any]:
    made, result = findings.changes_in(changes), findings.planner.result_of(changes)
    assert result is not None
    return {
        **_figures(result.peak, result.fits),
        "patch": os.fsdecode(remedies.patch_of(made)),
        "lines": remedies.changed_lines(made),
        "arguments": [word for each in made for word in each.arguments],
        "environment": {name: value for each in made for name, value in each.variables.items()},
        "world_size": next((each.world_size for each in made if each.world_size), None),
    }


def _set(findings: Findings, changes: ChangeSet | None) -> dict[str, Any] | None:
    if changes is None:
        return None
    result = findings.planner.result_of(changes)
    return {
        "changes": [remedy.name for remedy in changes],
        "details": list(map(_described, changes, findings.changes_in(changes))),
        "confirmed": result is not None and result.is_confirmed,
        "certain": findings.certain.get(key_of(changes)),
        **_tried(findings, changes),
    }


def _why_no_row(findings: Findings, alone: ChangeSet) -> str | None:
    (change,), key = findings.changes_in(alone), key_of(alone)
    if key in findings.failures:
        return f"with `{change.instruction}`, {findings.failures[key]}"
    if not findings.planner.saves_memory(alone) and not change.took_effect(findings.surveys[key]):
        return f"`{change.instruction}` had no effect"
    return None


def _why_sets_failed(findings: Findings, remedy: _core.Remedy) -> str | None:
    """For a change that was tried only beside others, and never with a result. The most
    costly change of a set takes the blame."""
    if any(remedy in dict(key) for key in findings.surveys.keys() - findings.failures.keys()):
        return None
    reasons = (reason for key, reason in findings.failures.items() if remedy == key[-1][0])
    return next((f"beside other changes, {reason}" for reason in reasons), None)


def _rows(findings: Findings) -> tuple[list[dict[str, Any]], list[dict[str, str]]]:
    rows, skipped = [], []
    singles = {next(iter(alone)): alone for alone in findings.planner.singles()}
    for remedy in _core.Remedy:
        refusal = findings.not_offered.get(remedy)
        if alone := singles.get(remedy):
            kind, reason = "failed", _why_no_row(findings, alone)
        elif isinstance(refusal, remedies.AlreadyOn):
            kind, reason = "already_on", str(refusal)
        elif isinstance(refusal, remedies.Unwanted):
            kind, reason = "unwanted", str(refusal)
        elif reason := _why_sets_failed(findings, remedy):
            kind = "failed"
        elif reason := findings.planner.why_skipped(remedy):
            kind = "not_needed"
        elif refusal is not None:
            kind = "not_needed" if isinstance(refusal, remedies.NotNeeded) else "not_possible"
            reason = str(refusal)
        else:
            kind, reason = "interrupted", "shrink was stopped first"
        if reason:
            skipped.append({"change": remedy.name, "kind": kind, "reason": reason})
        elif alone:
            rows.append(
                _described(remedy, *findings.changes_in(alone))
                | _tried(findings, alone)
                | {"saves": findings.planner.saves_memory(alone)}
            )
    return sorted(rows, key=lambda row: row["peak_reserved"]), skipped


def without_answer(gpu: str, reason: str) -> dict[str, Any]:
    return {
        "gpu": gpu,
        "capacity": None,
        "complete": False,
        "summary": reason,
        "baseline": _figures(None, None),
        "remedies": [],
        "skipped": [],
        "plan": None,
        "safer": None,
        "best": None,
    }


def result_of(findings: Findings, gpu: str, *, is_complete: bool) -> dict[str, Any]:
    job, planner = findings.job, findings.planner
    rows, skipped = _rows(findings)
    plan, best = _set(findings, planner.plan()), None
    broken, failure = findings.broken_plan or (None, None)
    if broken is not None:
        plan, best = None, _set(findings, broken)
    elif plan is None and not job.fits and not job.leaks:
        best = _set(findings, planner.smallest() or {})
    if best is not None:
        best["failure"] = failure
        best["gpu"] = _core.smallest_gpu_for(best["peak_reserved"])
    is_close = plan and plan["certain"] is False and planner.plan_with_room() != planner.plan()
    needs, has = map(_core.format_size, (job.peak.reserved, job.capacity))
    return {
        "gpu": gpu,
        "capacity": job.capacity,
        "complete": is_complete,
        "summary": "it grows until it runs out"
        if job.leaks
        else f"it needs {needs}, and PyTorch can have {has}",
        "baseline": _figures(job.peak, job.fits),
        "remedies": rows,
        "skipped": skipped,
        "plan": plan,
        "safer": _set(findings, planner.plan_with_room()) if is_close else None,
        "best": best,
    }
