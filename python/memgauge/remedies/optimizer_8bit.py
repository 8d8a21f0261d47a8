"""Keeps the optimizer's state in 8 bits, with bitsandbytes."""

from __future__ import annotations

from memgauge.remedies import _trainers
from memgauge.remedies._edits import Keyword, imports, replace_node
from memgauge.remedies._program import AlreadyOn, Change, Program, call_at
from memgauge.remedies._source import NotOffered

_SUPPORTED = ("Adam", "AdamW", "Adagrad", "RMSprop", "SGD")
_PYTORCHS_OPTIONS = ("fused", "foreach", "capturable")


def offer(program: Program) -> dict[int, Change]:
    optimizer = program.optimizer()
    name = optimizer["name"]
    if program.survey.has("step", is_8bit=True):
        raise AlreadyOn
    if not optimizer["is_pytorchs"] or name not in _SUPPORTED:
        raise NotOffered(f"bitsandbytes has no 8-bit {name}")
    if program.survey.has("machine", has_bitsandbytes=False):
        raise NotOffered("bitsandbytes is not installed")
    change = Change(
        f"8-bit {name}",
        "changes results slightly",
        "",
        took_effect=lambda trial: trial.has("step", is_8bit=True),
        changes_results=True,
    )
    if program.survey.has("transformers") and name == "AdamW" and optimizer["call"] is None:
        return {1: _trainers.with_training_arguments(program, change, optim="adamw_bnb_8bit")}
    smaller = f"bitsandbytes.optim.{name}8bit"
    for place in program.calls_like(optimizer):
        source, call = call_at(place, "the optimizer is made", name.lower())
        change.instruction = f"{smaller}(...) in place of {source.code(call.func)}(...)"
        change.edits = [
            *change.edits,
            replace_node(source, call.func, smaller),
            *(Keyword(source, call, option, None) for option in _PYTORCHS_OPTIONS),
            *imports(source, "bitsandbytes"),
        ]
    return {1: change}
