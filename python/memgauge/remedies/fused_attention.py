"""Lets attention use a fused kernel, which never stores the matrix of all pairs of tokens."""

from __future__ import annotations

from memgauge.remedies._edits import Keyword
from memgauge.remedies._program import Change, Program, before_use, call_at, names_of
from memgauge.remedies._source import NotOffered

_SUMMARY = "fused attention"
_COST = "no attention weights are returned"


def offer(program: Program) -> dict[int, Change]:
    for model in program.survey.all("model", attention="eager"):
        code = f'{names_of(model["transformers"])[0]}.set_attn_implementation("sdpa")'
        edits = [before_use(model["transformers"], code)]
        return {1: Change(_SUMMARY, _COST, code, edits, lambda t: t.has("model", attention="sdpa"))}
    calls = [
        call_at(each["call"], "attention is called", "att", "mha")
        for each in program.survey.all("attention_weights")
    ]
    if not calls:
        raise NotOffered("attention written by hand needs F.scaled_dot_product_attention")
    source, call = calls[0]
    change = Change(
        _SUMMARY,
        _COST,
        f"{source.code(call.func)}(..., need_weights=False)",
        [Keyword(source, call, "need_weights", "False") for source, call in calls],
        took_effect=lambda trial: not trial.has("attention_weights"),
    )
    return {1: change}
