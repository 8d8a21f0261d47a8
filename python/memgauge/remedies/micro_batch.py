"""Cuts each batch into equal parts and accumulates their gradients."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Iterator

from memgauge.remedies import _trainers
from memgauge.remedies._edits import Add, Edit, Level, Remove, Replace, Wrap, replace_node, surround
from memgauge.remedies._program import Change, Program
from memgauge.remedies._source import (
    NotOffered,
    Position,
    Source,
    assigned_in,
    end_of,
    names_in,
    start_of,
)
from memgauge.remedies._step import Step, find_step, losses_in
from memgauge.remedies._trainers import Scaled

_MOST_PARTS = 64
_SEPARATE = "micro-batches change a loss that compares samples, such as a contrastive loss"
_AVERAGED = "the parts' losses are averaged, which is right only if the loss is a mean over samples"
_LOGGED = "code that logs a loss or a metric now sees one micro-batch at a time"
_SYNCED = "DDP now syncs after each part; `no_sync()` on all but the last avoids that"
_CHUNKS = {
    "tensor": "{name}.chunk({parts})",
    "sequence": "zip(*(each.chunk({parts}) for each in {name}))",
    "mapping": "[dict(zip({name}, p)) for p in zip(*(v.chunk({parts}) for v in {name}.values()))]",
}


def _clears_gradients(step: Step, statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and ".zero_grad(" in step.source.code(statement)


def _inputs(step: Step) -> list[str]:
    """The batch's variables that the statements read before they assign them."""

    def order(name: ast.Name) -> tuple[Position, bool]:
        return start_of(step.source.statements_around(name)[0]), isinstance(name.ctx, ast.Store)

    first_uses: dict[str, ast.Name] = {}
    for each in sorted(names_in(step.statements, ast.expr_context), key=order):
        first_uses.setdefault(each.id, each)
    read_first = (name for name, use in first_uses.items() if isinstance(use.ctx, ast.Load))
    return [name for name in read_first if name in step.batches]


def _prefetches(step: Step, inputs: list[str]) -> list[ast.stmt]:
    """Statements that load the next batch into the same variables."""
    found = []
    for at, statement in enumerate(step.statements):
        replaced = assigned_in(statement) & set(inputs)
        known = {*inputs, *assigned_in(*step.statements[:at])}
        if not replaced or known & {each.id for each in names_in([statement], ast.Load)}:
            continue
        if replaced & {each.id for each in names_in(step.statements[at + 1 :], ast.Load)}:
            raise step.source.refuse(statement.lineno, "another batch is loaded inside the step")
        found.append(statement)
    return found


def _divided(source: Source, loss: ast.expr, parts: int) -> list[Replace]:
    is_atom = isinstance(loss, (ast.Name, ast.Attribute, ast.Call, ast.Subscript))
    _, parent, *_ = source.around(loss)
    if is_atom and isinstance(parent, ast.Call):
        return surround(source, loss, "", f" / {parts}")
    return surround(source, loss, "(", f" / {parts})" if is_atom else f") / {parts}")


def _backward_alone(source: Source, statement: ast.stmt, divisor: int) -> str:
    """Its code, with the loss divided."""
    (loss,) = losses_in(statement)
    before = source.text(start_of(statement), start_of(loss))
    after = source.text(end_of(loss), end_of(statement))
    opening, closing = (
        (e.text for e in _divided(source, loss, divisor)) if divisor > 1 else ("", "")
    )
    return before + opening + source.code(loss) + closing + after


def _backward_edits(step: Step, divisor: int) -> tuple[ast.stmt, list[Edit]]:
    """With the last statement to repeat. The optimizer's step must stay outside of the loop."""
    source, (*forward, last) = step.source, step.statements
    if all(any(losses_in(each)) for each in ast.walk(last) if isinstance(each, ast.stmt)):
        losses = losses_in(last) if divisor > 1 else ()
        return last, [edit for loss in losses for edit in _divided(source, loss, divisor)]
    # The usual form with a GradScaler: each branch has its backward pass, and then its step.
    match last:
        case ast.If(body=[ast.Expr() as one, _, *_], orelse=[ast.Expr() as other, _, *_]) if (
            forward and [*losses_in(one), *losses_in(other)][1:] and len([*losses_in(last)]) == 2
        ):
            branches = (_backward_alone(source, each, divisor) for each in (one, other))
            code = "if {}:\n    {}\nelse:\n    {}".format(source.code(last.test), *branches)
            added = Add(source, forward[-1], code, Level.BACKWARD, is_after=True)
            return forward[-1], [added, Remove(source, one), Remove(source, other)]
    raise source.refuse(last.lineno, "the backward pass shares its block with other statements")


def _in_own_loop(step: Step, change: Change, parts: int, *, is_summed: bool) -> Change:
    source, first = step.source, step.statements[0]
    last, edits = _backward_edits(step, 1 if is_summed else parts)
    inputs = _inputs(step)
    if not inputs:
        raise source.refuse(first.lineno, "the batch is not in a variable before the forward pass")
    # Later lines, such as a metric's, then see the last part of both the inputs and the outputs.
    # A variable that serves every step must keep its size.
    loops = source.loops_around(first)
    scope = source.scope_of(first)
    arguments = {each.arg for each in ast.walk(scope) if isinstance(each, ast.arg)}
    fresh = assigned_in(loops[0]) if loops else assigned_in(scope) | arguments
    names = {x: x if x in fresh else source.unused_name(f"{x}_part") for x in inputs}
    chunks = ", ".join(_CHUNKS[step.batches[x]].format(name=x, parts=parts) for x in inputs)
    header = f"for {', '.join(names.values())} in {f'zip({chunks})' if inputs[1:] else chunks}:"
    edits.insert(0, Wrap(source, first, last, header, Level.MICRO_BATCH))
    for each in names_in(step.statements[: step.statements.index(last) + 1], ast.expr_context):
        if names.get(each.id, each.id) != each.id:
            edits.append(replace_node(source, each, names[each.id]))
    for line in _prefetches(step, inputs):
        moved = Add(source, last, source.code(line), Level.BEFORE_STEP, is_after=True)
        edits += [Remove(source, line), moved]
    for line in step.statements:
        if _clears_gradients(step, line):
            edits += [
                Remove(source, line),
                Add(source, first, source.code(line), Level.BEFORE_STEP),
            ]
    return dataclasses.replace(change, instruction=header, edits=edits)


def _changes(program: Program, batch: int | None) -> Iterator[tuple[int, Change]]:
    amounts = [n for n in range(2, _MOST_PARTS + 1) if batch and batch % n == 0]
    if batch is None or not amounts:
        raise NotOffered(f"a batch of {batch or 'unknown size'} cannot be cut into equal parts")
    has_batch_norm = any(each["has_batch_norm"] for each in program.models())
    for parts in amounts:
        cost = f"{parts} smaller passes a step"
        yield (
            parts,
            Change(
                f"{parts} micro-batches of {batch // parts}",
                cost + ("; BatchNorm sees fewer samples" if has_batch_norm else ""),
                "",
                took_effect=lambda trial: any(
                    (each["forward"]["batch"] or batch) < batch for each in trial.all("backward")
                ),
                changes_results=has_batch_norm,
            ),
        )


def _with_cautions(change: Change, *cautions: str, is_averaging_right: bool) -> Change:
    return dataclasses.replace(
        change,
        cautions=[_SEPARATE, *([] if is_averaging_right else [_AVERAGED]), *cautions],
        changes_results=change.changes_results or not is_averaging_right,
    )


def offer(program: Program) -> dict[int, Change]:
    reduction = program.require_training()["reduction"]
    offers = {}
    if settings := _trainers.transformers_settings(program):
        batch = settings["per_device_train_batch_size"]
        for parts, change in _changes(program, batch):
            offers[parts] = _trainers.with_training_arguments(
                program,
                _with_cautions(change, is_averaging_right=reduction != "sum"),
                per_device_train_batch_size=Scaled(batch, "//", parts),
                gradient_accumulation_steps=Scaled(
                    settings["gradient_accumulation_steps"], "*", parts
                ),
            )
    elif trainer := program.survey.first("lightning"):
        for parts, change in _changes(program, trainer["batch"]):
            smaller = _trainers.with_keywords(
                _with_cautions(change, is_averaging_right=reduction == "mean"),
                trainer["loader"],
                ("loader",),
                batch_size=Scaled(trainer["batch"], "//", parts),
            )
            accumulation = Scaled(trainer["accumulation"], "*", parts)
            offers[parts] = _trainers.with_lightning_options(
                program, smaller, accumulate_grad_batches=accumulation
            )
    else:
        step = find_step(program)
        if len({str(each["places"][-1:]) for each in program.survey.all("backward")}) > 1:
            raise NotOffered("the job calls backward from several lines")
        passes = program.survey.passes()
        cautions = [_LOGGED, *([_SYNCED] if program.survey.has("ddp") else [])]
        for parts, change in _changes(program, step.batch_size):
            checked = _with_cautions(change, *cautions, is_averaging_right=reduction != "unknown")
            checked.flaw = lambda trial: (
                "the optimizer would step after each part" if 0 < trial.passes() <= passes else None
            )
            offers[parts] = _in_own_loop(step, checked, parts, is_summed=reduction == "sum")
    return offers
