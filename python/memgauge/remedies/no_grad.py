"""Runs a forward pass that no backward pass follows under `torch.no_grad()`."""

from __future__ import annotations

from memgauge.remedies._edits import Edit, Level, Wrap, imports
from memgauge.remedies._program import Change, NotNeeded, Program
from memgauge.remedies._source import source_of

_HEADER = "with torch.no_grad():"


def offer(program: Program) -> dict[int, Change]:
    edits: list[Edit] = []
    for cause in program.causes_of("graph_without_backward"):
        if cause.where is not None:
            source = source_of(cause.where[0])
            statement = source.statement_at(cause.where[1])
            edits += [Wrap(source, statement, statement, _HEADER, Level.NO_GRAD)]
            edits += imports(source, "torch")
    if not edits:
        raise NotNeeded("no graph at the peak lacks a backward pass")
    change = Change(
        "no_grad where no backward follows",
        "nothing",
        _HEADER,
        edits,
        flaw=lambda trial: trial.lost_gradients(program.survey.gradients()),
    )
    return {1: change}
