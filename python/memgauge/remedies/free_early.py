"""Frees what the program has finished with: unused variables, cycles and gathered predictions."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Iterator

from memgauge import _core
from memgauge.remedies import _trainers
from memgauge.remedies._edits import Add, Level, imports
from memgauge.remedies._program import Change, NotNeeded, Program
from memgauge.remedies._source import names_in, source_of


def _deletion(unused: _core.Deletion) -> Iterator[Add]:
    source = source_of(unused.assigned[0])
    assignment = source.statement_at(unused.assigned[1])
    _, last = source.side_by_side(assignment, source.statement_at(unused.last_use))
    # A line that did not run may read it too, such as one that logs every hundredth step.
    block = source.block_of(last)
    for later in block[block.index(last) :]:
        if any(each.id == unused.variable for each in names_in([later], ast.Load)):
            last = later
    if unused.variable.isidentifier() and not isinstance(last, ast.Return):
        yield Add(source, last, f"del {unused.variable}", Level.STATEMENT, is_after=True)


def offer(program: Program) -> dict[int, Change]:
    unused = {(d.variable, d.assigned): d for cause in program.causes for d in cause.deletions}
    lines = [line for each in unused.values() for line in _deletion(each)]
    preamble = []
    optimizer = program.survey.first("optimizer")
    if any(cause.is_garbage for cause in program.causes) and optimizer and optimizer["places"]:
        file, line, _ = optimizer["places"][-1]
        lines.append(Add(source_of(file), source_of(file).statement_at(line), "gc.collect()"))
        preamble = imports(source_of(file), "gc")
    written = ", ".join(dict.fromkeys(each.text for each in lines))
    change = Change(written, "nothing", written, [*lines, *preamble])
    if any(cause.piles_up for cause in program.causes_of("logits")):
        change = dataclasses.replace(
            change, summary="move predictions to the CPU", cost="host memory"
        )
        return {1: _trainers.with_training_arguments(program, change, eval_accumulation_steps=1)}
    if not lines:
        raise NotNeeded("no unused variable holds much of the peak")
    return {1: change}
