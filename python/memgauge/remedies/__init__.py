"""The changes that `shrink` tries, as edits of the user's program. See docs/shrink.md.

Each module is named after its change. Its `offer(program)` returns a `Change` for each amount, such
as a number of GPUs, or raises `NotOffered` with the reason.
"""

from __future__ import annotations

import collections
import importlib
from collections.abc import Sequence
from typing import Any

from memgauge import _core
from memgauge.remedies import _edits, _notebooks, _patches
from memgauge.remedies._program import AlreadyOn, Change, NotNeeded, Program, Survey, Unwanted
from memgauge.remedies._source import NotOffered, Source

__all__ = ["AlreadyOn", "Change", "NotNeeded", "NotOffered", "Program", "Survey", "Unwanted"]

Offers = dict[_core.Remedy, dict[int, Change]]


def find_offers(
    program: Program, unwanted: Sequence[str]
) -> tuple[Offers, dict[_core.Remedy, NotOffered]]:
    """Also returns why each of the other changes is not offered."""
    offers: Offers = {}
    reasons = {}
    for remedy in _core.Remedy:
        try:
            if remedy.name in unwanted:
                raise Unwanted
            changes = importlib.import_module(f"{__name__}.{remedy.name}").offer(program)
            _texts(list(changes.values())[:1])
            offers[remedy] = changes
        except NotOffered as reason:
            reasons[remedy] = reason
    return offers, reasons


def _texts(changes: Sequence[Change]) -> dict[Source, str]:
    return _edits.apply(edit for change in changes for edit in change.edits)


def edited_files(changes: Sequence[Change]) -> dict[str, bytes]:
    """Raises NotOffered if the changes cannot be made together."""
    files, notebooks = {}, collections.defaultdict[str, dict[int, str]](dict)
    for source, text in _texts(changes).items():
        if source.cell:
            notebooks[source.cell[0]][source.cell[1]] = text
        else:
            files[source.path] = text.encode(source.encoding)
    return files | {path: _notebooks.with_code(path, codes) for path, codes in notebooks.items()}


def patch_of(changes: Sequence[Change]) -> bytes:
    return b"".join(_patches.patch(*each) for each in edited_files(changes).items())


def changed_lines(changes: Sequence[Change]) -> list[dict[str, Any]]:
    return [run for each in _texts(changes).items() for run in _patches.changed_lines(*each)]


def place_of(change: Change) -> tuple[str | None, int | None]:
    places = ((each.source.path, _edits.line_of(each)) for each in change.edits)
    return next((place for place in places if place[1]), (None, None))
