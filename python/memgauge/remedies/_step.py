"""The statements of a training loop that the user wrote, from the forward to the backward pass."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Iterator

from memgauge.remedies._program import Program
from memgauge.remedies._source import NotOffered, Source, source_of


@dataclasses.dataclass
class Step:
    """They are in one block, though each may call functions."""

    source: Source
    statements: list[ast.stmt]
    # The variables that have the batch as their first dimension: "tensor", "mapping" or "sequence".
    batches: dict[str, str]
    batch_size: int | None
    loss: ast.expr


def losses_in(statement: ast.stmt) -> Iterator[ast.expr]:
    """What `backward` is called on, or with."""
    for call in ast.walk(statement):
        match call:
            case (
                ast.Call(func=ast.Attribute(attr="backward" | "manual_backward"), args=[loss, *_])
                | ast.Call(func=ast.Attribute(attr="backward", value=loss))
            ):
                yield loss


def find_step(program: Program) -> Step:
    seen = program.require_training()
    forward, backward = seen["forward"]["places"], seen["places"]
    shared = min(len(forward), len(backward))
    depth = next((at for at in range(shared) if forward[at] != backward[at]), shared - 1)
    if depth < 0:
        raise NotOffered("a library runs the training loop")
    source = source_of(backward[depth][0])
    first, last = source.side_by_side(
        source.statement_at(forward[depth][1]), source.statement_at(backward[depth][1])
    )
    block = source.block_of(first)
    statements = block[block.index(first) : block.index(last) + 1]
    if not statements or (loss := next(losses_in(last), None)) is None:
        where = "in a library, in another function, or on a line with other statements"
        raise source.refuse(last.lineno, f"the call of backward is {where}")
    return Step(source, statements, seen["batches"][depth], seen["forward"]["batch"], loss)
