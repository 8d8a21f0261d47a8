"""Spreads the weights, gradients and optimizer state over several GPUs, with FSDP."""

from __future__ import annotations

import dataclasses
import math

from memgauge.remedies import _trainers
from memgauge.remedies._edits import Add, Edit, Preamble, imports, replace_node
from memgauge.remedies._program import (
    AlreadyOn,
    Change,
    Fact,
    Program,
    blocks_of,
    call_at,
    names_of,
)
from memgauge.remedies._source import NotOffered, Source, source_of
from memgauge_startup.launchers import GPUS_PER_NODE

_GPUS = (2, 3, 4, 5, 6, 7, 8, 16, 32, 64)
_FULLY_SHARD = "torch.distributed.fsdp.fully_shard"
_AS_UNDER_DDP = 'vars({model})["module"] = {model}  # For code that unwraps DDP.'
_OWN_GPU = 'torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))'


def _shard_blocks(source: Source, model: Fact) -> str:
    if model["blocks"]:
        blocks = blocks_of(model)[0]
    elif model["layers"]:
        blocks = names_of(model["owner"])[0] + model["layers"]["path"]
    else:
        raise NotOffered("the model has no repeated blocks")
    block = source.unused_name("block")
    return f"for {block} in {blocks}:\n    {_FULLY_SHARD}({block})"


def _by_hand(program: Program) -> list[Edit]:
    if replicas := program.survey.first("ddp"):
        source, call = call_at(replicas["call"], "DDP is set up", "ddp", "parallel")
        (inner,) = names_of(replicas["model"]["owner"])
        code = f"{_shard_blocks(source, replicas['model'])}\n{_AS_UNDER_DDP.format(model=inner)}"
        return [
            Add(source, source.statement_at(call.lineno), code),
            replace_node(source, call, f"{_FULLY_SHARD}({inner})"),
            *imports(source, "torch.distributed.fsdp"),
        ]
    optimizer = program.optimizer()
    owner = optimizer["model"] and optimizer["model"]["owner"]
    (name,) = names_of(owner)
    source = source_of(owner["place"][0])
    code = f"{_shard_blocks(source, optimizer['model'])}\n{_FULLY_SHARD}({name})"
    # It must come before the optimizer takes the parameters.
    edits = [Add(source, source.statement_at(owner["place"][1]), code)]
    own_gpu = [*imports(source, "os"), Preamble(source, _OWN_GPU)]
    return [
        *edits,
        *imports(source, "torch.distributed.fsdp"),
        *own_gpu * (program.world_size == 1),
    ]


def _for_lightning(program: Program, change: Change, package: str, gpus: int) -> Change:
    classes = (program.models()[0]["blocks"] or {}).get("classes")
    if not classes:
        raise NotOffered("the model has no repeated blocks")
    policy = f"lambda module, recurse, **_: recurse or type(module).__name__ in {classes!r}"
    codes = {"devices": str(min(gpus, GPUS_PER_NODE))}
    if gpus > GPUS_PER_NODE:
        codes["num_nodes"] = str(math.ceil(gpus / GPUS_PER_NODE))
    strategy = f"{package}.strategies.FSDPStrategy(auto_wrap_policy={policy})"
    change = _trainers.with_lightning_options(program, change, strategy=strategy, **codes)
    edits = [*change.edits, *imports(change.edits[0].source, f"{package}.strategies")]
    instruction = change.instruction.replace(strategy, "FSDPStrategy(...)")
    return dataclasses.replace(change, instruction=instruction, edits=edits)


def _on(program: Program, gpus: int) -> Change:
    growth = gpus / program.world_size
    larger_batch = f"; the batch is {growth:.3g} times as large"
    change = Change(
        f"shard over {gpus} GPUs",
        f"{gpus} GPUs" + (larger_batch if growth > 1 else ""),
        "",
        took_effect=lambda trial: trial.has("step", is_sharded=True),
        flaw=lambda trial: trial.lost_gradients(1),
        changes_results=growth > 1,
        world_size=gpus,
    )
    if trainer := program.survey.first("transformers"):
        value = True if trainer["major"] >= 5 else "full_shard auto_wrap"
        return _trainers.with_training_arguments(program, change, fsdp=value)
    if trainer := program.survey.first("lightning"):
        return _for_lightning(program, change, trainer["package"], gpus)
    instruction = "fully_shard each block, then the model"
    cautions = ["save with torch.distributed.checkpoint: a rank's state_dict has only its shards"]
    if program.world_size == 1:
        cautions.append("give each rank its own data, as with DistributedSampler")
    edits = _by_hand(program)
    return dataclasses.replace(change, instruction=instruction, edits=edits, cautions=cautions)


def offer(program: Program) -> dict[int, Change]:
    program.optimizer()
    settings = _trainers.transformers_settings(program) or {}
    if program.survey.has("step", is_sharded=True) or settings.get("deepspeed"):
        raise AlreadyOn
    amounts = sorted({n for n in (program.world_size, *_GPUS) if n >= max(program.world_size, 2)})
    return {gpus: _on(program, gpus) for gpus in amounts}
