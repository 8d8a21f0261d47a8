import sys

import pytest

from harness import PROGRAMS, emulated, last_json, stages_of

TRAINER = PROGRAMS / "hf_trainer.py"
IMPORTS = {"PYTHONPATH": str(PROGRAMS)}


def gpu_keys(metrics):
    return {name: value for name, value in metrics.items() if "_gpu" in name}


def test_gpu_keys_equal_the_originals_to_the_byte(box):
    original = last_json(box.execute(*emulated(), TRAINER))
    ours = last_json(box.execute(*emulated(), TRAINER, "ours"))
    inside_training = {n: ours["train"].pop(n) for n in list(ours["train"]) if "eval_" in n}
    for call, metrics in original.items():
        assert list(ours[call]) == list(metrics)
        assert gpu_keys(ours[call]) == gpu_keys(metrics)
        assert all(type(value) is int for value in ours[call].values())
    assert original["train"]["train_mem_gpu_peaked_delta"] > 0
    # The same evaluation needs the same memory inside training as after it.
    assert gpu_keys(inside_training) == gpu_keys(original["eval"])


@pytest.mark.parametrize("gpu", [None, ["--allow-writes"]], ids=["cpu", "virtual GPU"])
def test_stages_are_named_and_steps_reach_tensorboard(box, gpu):
    results = last_json(box.run(TRAINER, "ours", "callback", gpu=gpu))
    assert bool(gpu_keys(results["train"])) == (gpu is not None)
    process = box.main_process()
    calls = {name: stage["calls"] for name, stage in stages_of(process, "host").items()}
    assert calls == {"train": 1, "train/eval": 2, "train/save": 1, "eval": 1, "predict": 1}
    assert process["steps"] == 6
    inside = process["devices"][0]["at_peak"]["lines"][0]["inside"]
    assert "/transformers/" in inside[0]["file"]

    logged = last_json(box.execute(sys.executable, PROGRAMS / "tensorboard_scalars.py", "trainer"))
    assert len(logged["train/step_mem_cpu_peak"]) == 3
    if gpu is not None:
        stages = stages_of(process, "cuda:0")
        highest = max(stages[f"train/{p}"]["peak"] for p in ("forward", "backward", "optimizer"))
        assert max(logged["train/step_mem_gpu_peak"]) == pytest.approx(highest, rel=1e-6)


def test_survives_exceptions_pickling_and_late_installation(box):
    done = box.python(
        """
        import gc, json, pickle, sys, threading, torch
        from hf_trainer import build, memory_of
        from memgauge.integrations.transformers import install

        trainer = build()
        install(trainer, collect_garbage=False, empty_cache=False)
        calls = []
        gc.collect = torch.cuda.empty_cache = torch.cuda.reset_peak_memory_stats = (
            lambda *_: calls.append(sys._getframe(1).f_globals["__name__"]))
        threads = set(threading.enumerate())
        def helper():
            trainer._memory_tracker.start()
        def train():
            try:
                helper()
            except ValueError as error:
                return str(error)
        assert "called from helper" in train()

        trainer.training_step = lambda *_: 1 / 0
        try:
            trainer.train()
        except ZeroDivisionError:
            pickle.loads(pickle.dumps(trainer._memory_tracker))
        metrics = memory_of(trainer.evaluate())
        assert trainer._memory_tracker.cur_stage is None
        assert not [name for name in calls if "memgauge" in name or "trainer_utils" in name]
        assert not [t for t in set(threading.enumerate()) - threads if "peak" in t.name]
        print(json.dumps(metrics))
        """,
        gpu=[],
        env=IMPORTS,
    )
    metrics = last_json(done)
    assert metrics["eval_mem_gpu_peaked_delta"] > 0
    assert "before_init_mem_gpu" in metrics


def test_naming_stages_leaves_tracebacks_and_signatures_alone(box):
    script = box.write("""
        import inspect
        from hf_trainer import build
        trainer = build()
        print(inspect.signature(trainer.train), trainer.train.__name__, trainer.train.__doc__)
        trainer.training_step = lambda *_: 1 / 0
        trainer._memory_tracker.skip_memory_metrics = True
        trainer.train()
    """)
    settings = {**IMPORTS, "DS_ACCELERATOR": "cpu"}  # Otherwise DeepSpeed prints the time of day.
    alone = box.execute(sys.executable, script, env=settings, status=1)
    watched = box.run(script, env=settings, status=1)
    assert watched.stdout == alone.stdout
    assert alone.stderr[alone.stderr.index("Traceback") :] in watched.stderr
    assert box.main_process()["open_stages"] == []
