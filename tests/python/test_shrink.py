"""`shrink` keeps its promises: each edit that it prints is made here, and measured with `fit`."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import MEMGAUGE, Sandbox, device_of, fit, has_ended, last_json, line_number
from memgauge._core import Remedy
from memgauge.render.shrink import saving

pytestmark = pytest.mark.own_start

HERE = Path(__file__).parent
SMALL_JOB = """\
import torch
from torch import nn
torch.set_default_device("cuda")
model = nn.Sequential(*[m for _ in range(8) for m in (nn.Linear(256, 256), nn.ReLU(inplace=True))])
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(4):
    x = torch.rand(65536, 256)
    model(x).sum().backward()
    optimizer.step()
"""
SMALL_TRAINER = """\
import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments
config = LlamaConfig(hidden_size=512, num_hidden_layers=1, num_attention_heads=1)
data = [{{"input_ids": ids, "labels": ids}} for ids in torch.ones(48, {tokens}, dtype=torch.long)]
arguments = TrainingArguments("saved", max_steps=3, save_strategy="no", {options})
model = LlamaForCausalLM(config)
Trainer(model, arguments, None, data, data, compute_metrics=lambda _: {{}}).{call}()
"""


def shrink(box, script, *options, arguments=(), status=0, jobs=1):
    """The tests keep both cores busy, so more trials at once would only add imports."""
    if isinstance(script, Path):
        shutil.copy(script, box.folder / "train.py")
    else:
        box.write(script)
    before = (box.folder / "train.py").read_bytes()
    words = ("--json", "-o", "out", f"--jobs={jobs}", *options, "train.py", *arguments)
    result = json.loads(box.memgauge("shrink", *words, status=status).stdout)
    assert (box.folder / "train.py").read_bytes() == before
    assert sorted(os.listdir(box.folder)) == ["out", "train.py"]
    assert json.loads((box.folder / "out/shrink.json").read_text()) == result
    return result


def edited(box, name):
    """A folder with the script, after the patch of this name."""
    copy = Sandbox(box.folder / name, forks=True)
    copy.folder.mkdir(exist_ok=True)
    shutil.copy(box.folder / "train.py", copy.folder)
    if (patch := box.folder / f"out/{name}.patch").exists():
        copy.execute("git", "apply", patch)
    return copy


def check_promise(box, name, tried, *options, arguments=()):
    copy = edited(box, name)
    ranks = ["--world-size", tried["world_size"]] if tried["world_size"] else []
    command = (copy.folder / "train.py", *arguments, *tried["arguments"])
    report = fit(copy, *options, *ranks, *command, env=tried["environment"])
    measured = device_of(report["processes"][0])
    assert measured["peak_allocated"] == pytest.approx(tried["peak_allocated"], rel=0.02), name
    if not options:
        assert report["fit"]["needs"] == pytest.approx(tried["peak_reserved"], rel=0.02), name


def check_rows(box, result, names, arguments=()):
    rows = {each["change"]: each for each in result["remedies"]}
    assert set(names) <= set(rows), result["skipped"]
    for name in names:
        figure = "peak_reserved" if name == "allocator_setting" else "peak_allocated"
        assert rows[name][figure] < 0.99 * result["baseline"][figure], name
        check_promise(box, name, rows[name], arguments=arguments)
    return rows


def only(change):
    return [f"--skip={each}" for each in Remedy.__members__ if each != change]


def reasons_of(result):
    return {each["change"]: (each["kind"], each["reason"]) for each in result["skipped"]}


@pytest.mark.slow
def test_a_plain_loop_gets_the_cheapest_plan_and_still_trains_the_same(box):
    result = shrink(box, HERE / "shrink/plain_loop.py", "--capacity", "1180MiB", jobs=2)
    names = ["activation_checkpointing", "micro_batch", "autocast", "optimizer_8bit", "shard"]
    rows = check_rows(box, result, [*names, "allocator_setting"])
    assert (rows["autocast"]["file"], rows["autocast"]["line"]) == (
        str(box.folder / "train.py"),
        line_number(box.folder / "train.py", "scores = model"),
    )
    assert [rows[name]["changes_results"] for name in names] == [False, False, True, True, True]
    plan = result["plan"]
    assert "activation_checkpointing" in plan["changes"]
    assert not set(names[1:]) & set(plan["changes"])
    assert (result["baseline"]["fits"], plan["fits"], plan["confirmed"]) == (False, True, True)
    check_promise(box, "plan", plan, "--capacity", "1180MiB")
    page = (box.folder / "out/report.html").read_text()
    table = page.partition('data-table="shrink"')[2].partition("</table>")[0]
    assert table.count('class="bar"') > len(names)
    assert all(f'value="{rows[name]["peak_reserved"]}"' in table for name in names)

    on_the_cpu = """
        import json, sys, torch
        weights = []
        for file in sys.argv[1:]:
            source = open(file).read().replace(".cuda()", "").replace("=1024", "=8")
            source = source.replace("AdamW", "SGD").replace("lr=1e-4", "lr=1")
            torch.manual_seed(0)
            exec(source.replace("    train(", "    found.append(model); train("),
                 {"__name__": "__main__", "found": (found := [])})
            weights.append(torch.cat([p.flatten() for p in found[0].parameters()]))
        print(json.dumps([(each - weights[0]).abs().max().item() for each in weights]))
    """
    files = [box.folder / name / "train.py" for name in (".", *names[:2])]
    done = box.execute(sys.executable, box.write(on_the_cpu, "compare.py"), *files)
    assert max(last_json(done)) < 1e-4


@pytest.mark.parametrize(
    ("name", "mib", "change"),
    [
        ("eval_without_no_grad", 2048, "no_grad"),
        ("checkpoint_kept_on_gpu", 1700, "load_on_cpu"),
        ("outputs_outlive_their_use", 2048, "free_early"),
        ("earlier_trial_alive", 1536, "free_early"),
        ("full_logits_upcast", 1536, "chunked_loss"),
        ("attention_math_path", 2048, "fused_attention"),
        ("optimizer_temporaries", 2048, "fused_optimizer"),
        ("untrained_weights_get_gradients", 1536, "freeze"),
        ("checkpointing_not_in_effect", 2048, "activation_checkpointing"),
    ],
)
def test_a_reported_failure_gets_the_change_that_cures_it(box, name, mib, change):
    result = shrink(box, HERE / f"causes/{name}.py", f"--capacity={mib}MiB", "--skip=shard")
    assert reasons_of(result)["shard"][0] == "unwanted"
    assert result["plan"]["changes"] == [change]
    assert result["plan"]["confirmed"]
    check_rows(box, result, [change])


def test_a_job_larger_than_the_card_is_measured_whole_and_planned_for_that_card(box):
    result = shrink(box, SMALL_JOB.replace("65536", "1 << 21"), "--gpu", "T4")
    assert result["baseline"]["peak_allocated"] > 18 << 30 > result["capacity"]
    assert all(row["fits"] is False for row in result["remedies"] if row["peak_allocated"] >> 34)
    check_promise(box, "plan", result["plan"], "--gpu", "T4")


@pytest.mark.slow
def test_transformers_trainer_gets_its_own_switches(box):
    result = shrink(box, HERE / "shrink/hf_trainer.py")
    names = "activation_checkpointing micro_batch optimizer_8bit shard chunked_loss fused_attention"
    rows = check_rows(box, result, names.split())
    # With eager attention it saves nothing, as the softmax stays in float32.
    assert not rows["autocast"]["saves"]
    check_promise(box, "autocast", rows["autocast"])
    assert rows["micro_batch"]["edit"] == (
        "TrainingArguments(..., per_device_train_batch_size=2, gradient_accumulation_steps=2)"
    )
    assert reasons_of(result)["fused_optimizer"][0] == "already_on"
    assert (result["baseline"]["fits"], result["plan"]) == (True, None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "tokens", "options", "call", "edit"),
    [
        ("free_early", 256, "", "evaluate", "eval_accumulation_steps=1"),
        ("fused_optimizer", 8, 'optim="adamw_torch"', "train", 'optim="adamw_torch_fused"'),
        ("autocast", 1024, "", "train", "fp16=True"),
    ],
)
def test_trainer_options_for_evaluation_the_optimizer_and_fp16(
    box, change, tokens, options, call, edit
):
    source = SMALL_TRAINER.format(tokens=tokens, options=options, call=call)
    result = shrink(box, source, "--gpu=T4", *only(change))
    (row,) = result["remedies"]
    assert (row["edit"], row["saves"]) == (f"TrainingArguments(..., {edit})", True)
    check_promise(box, change, row, "--gpu=T4")


def test_safetensors_is_told_its_own_option(box):
    source = (HERE / "causes/checkpoint_kept_on_gpu.py").read_text()
    source = source.replace("import torch\n", "import torch\nfrom safetensors.torch import *\n")
    source = source.replace(
        "torch.load(path)", '{"net": load_file(path, device="cuda"), "step": 0}'
    )
    source = source.replace(
        'torch.save({"net": build().state_dict(), "step": 100}', "save_file(build().state_dict()"
    )
    rows = check_rows(box, shrink(box, source, *only("load_on_cpu")), ["load_on_cpu"])
    assert rows["load_on_cpu"]["edit"] == 'load_file(..., device="cpu")'


@pytest.mark.slow
def test_settings_on_the_command_line_are_changed_there(box):
    arguments = "--max_steps 3 --bf16 False --activation_checkpointing False --save_strategy no"
    result = shrink(box, HERE / "shrink/trl_command.py", arguments=arguments.split())
    rows = check_rows(box, result, ["activation_checkpointing", "autocast"], arguments.split())
    assert (rows["autocast"]["edit"], rows["autocast"]["patch"]) == ("pass --bf16 True", "")


@pytest.mark.slow
def test_lightning_and_timm_get_their_own_switches(box):
    result = shrink(box, HERE / "shrink/lightning_module.py")
    rows = check_rows(box, result, ["activation_checkpointing", "micro_batch", "autocast", "shard"])
    assert rows["activation_checkpointing"]["edit"] == "model.net.set_grad_checkpointing()"
    assert rows["autocast"]["edit"] == 'lightning.Trainer(..., precision="bf16-mixed")'


@pytest.mark.slow
def test_diffusers_gets_its_own_switch(box):
    result = shrink(box, HERE / "shrink/diffusers_loop.py")
    rows = check_rows(box, result, ["activation_checkpointing", "micro_batch", "autocast"])
    assert rows["activation_checkpointing"]["edit"] == "unet.enable_gradient_checkpointing()"


@pytest.mark.every_torch
def test_a_crash_costs_one_row_and_without_a_plan_the_best_is_given(box):
    source = SMALL_JOB + "    assert len(x) == 65536, 'a whole batch is expected'\n"
    result = shrink(box, source, "--capacity", "100MiB", status=1)
    kind, reason = reasons_of(result)["micro_batch"]
    assert kind == "failed"
    assert "AssertionError: a whole batch is expected" in reason
    best = result["best"]
    assert {"activation_checkpointing", "autocast"} <= set(best["changes"])
    assert best["peak_reserved"] < min(each["peak_reserved"] for each in result["remedies"])
    assert (result["plan"], best["fits"], best["gpu"] is None) == (None, False, False)
    check_promise(box, "best", best)


def test_a_peak_that_comes_after_the_first_failure_is_planned_for(box):
    source = SMALL_JOB.replace("range(4)", "range(8)").replace("65536", "65536 * (1 + step // 6)")
    result = shrink(box, source, "--capacity", "560MiB")
    assert result["baseline"]["peak_allocated"] > 1100 << 20
    check_promise(box, "plan", result["plan"], "--capacity", "560MiB")


def test_a_plan_whose_full_run_crashes_is_no_plan(box):
    source = SMALL_JOB.replace("range(4)", "range(99)") + "    assert step < 60, 'too late'\n"
    skipped = ["--skip=activation_checkpointing", "--skip=autocast"]
    result = shrink(box, source, "--capacity=500MiB", *skipped, status=1)
    assert (result["plan"], result["best"]["changes"]) == (None, ["micro_batch"])
    assert "AssertionError: too late" in result["best"]["failure"]
    assert "/ 2" not in result["best"]["patch"], "the loss is a sum"


def test_micro_batches_are_refused_if_the_optimizer_would_step_after_each(box):
    source = SMALL_JOB.replace("model(x).sum().backward()", "Engine.backward(model(x).sum())")
    source = source.replace("    optimizer.step()\n", "").replace(
        "for step",
        "class Engine:\n    backward = lambda loss: (loss.backward(), optimizer.step())\nfor step",
    )
    result = shrink(box, source, "--skip=activation_checkpointing", "--skip=autocast")
    assert reasons_of(result)["micro_batch"][1].endswith("would step after each part")


def test_ddp_is_replaced_and_every_trained_model_is_changed(box):
    result = shrink(box, HERE / "shrink/two_models.py", "--world-size=2", "--skip=autocast")
    rows = {each["change"]: each for each in result["remedies"]}
    assert rows["activation_checkpointing"]["summary"] == "checkpoint the layers of 2 models"
    assert rows["optimizer_8bit"]["patch"].count("Adam8bit") == 2
    assert reasons_of(result)["micro_batch"][1] == "the job calls backward from several lines"
    assert rows["shard"]["saves"]
    check_promise(box, "shard", rows["shard"])


def test_ctrl_c_prints_what_is_known_and_leaves_nothing(box):
    box.write(SMALL_JOB + "    if x.shape[0] < 65536: __import__('time').sleep(600)\n")
    (scratch := box.folder / "scratch").mkdir()
    command = (MEMGAUGE, "shrink", "--capacity=500MiB", "--jobs=1", "train.py")
    with box.start(*command, env={"TMPDIR": str(scratch)}, start_new_session=True) as process:
        next(line for line in process.stderr if "segments: needs" in line and "layers" in line)
        found = subprocess.run(["pgrep", "-s", str(process.pid)], capture_output=True, check=True)
        os.killpg(process.pid, signal.SIGINT)
        printed, _ = process.communicate()
    assert process.returncode == -signal.SIGINT
    assert "checkpoint 16 layers in 4 segments" in printed
    assert re.search("Not tried micro_batch, autocast.*: shrink was stopped first", printed)
    assert len(found.stdout.split()) > 2
    assert all(has_ended(int(pid)) for pid in found.stdout.split())
    assert not list(scratch.iterdir())


@pytest.mark.parametrize(("needs", "shown"), [(1, "99%"), (480, "52%"), (1100, "0%")])
def test_a_saving_is_never_shown_as_everything_or_negative(needs, shown):
    assert saving({"baseline": {"peak_reserved": 1000}}, {"peak_reserved": needs}) == shown


def test_a_program_that_fails_by_itself_gets_no_answer(box):
    box.expect("Traceback")
    box.write("raise KeyError('no such setting')")
    done = box.memgauge("shrink", "train.py", status=2)
    assert "NO ANSWER" in done.stdout
    assert "no such setting" in done.stderr


def test_fit_and_run_end_with_the_command_for_that_job_and_card(box):
    box.forks = True
    script = box.write(SMALL_JOB.replace("65536", "1 << 22"), "my train.py")
    for done in (
        box.memgauge("fit", "-o", "kept", "--gpu", "L4", script, "--name", "a b", status=1),
        box.run(script, "--name", "a b", gpu=["--gpu", "L4"], status=1),
    ):
        last = (done.stdout or done.stderr).splitlines()[-1]
        words = shlex.split(last.partition("run: ")[2])
        assert words[:4] + words[-3:] == [
            *("memgauge", "shrink", "--gpu", "L4"),
            *(str(script), "--name", "a b"),
        ]
        assert "kept" not in words
