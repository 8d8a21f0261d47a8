import sys

import pytest

from harness import PROGRAMS, last_json, stages_of

TRAINING = """
    import importlib, json, sys, torch
    sys.modules["tensorflow"] = None  # TensorBoard would take seconds to import it.
    from memgauge.integrations.lightning import GPUMemMonitor
    L = importlib.import_module(sys.argv[1])
    loggers = importlib.import_module(sys.argv[1] + ".loggers")
    on_gpu = torch.cuda.is_available()
    width = 8192 if on_gpu else 8
    expected = {}

    class Oracle(L.Callback):
        def note(self, name, size):
            expected.setdefault(name, []).append(round(size / 2**30, 2))
        def on_train_batch_start(self, *_):
            allocated, reserved = torch.cuda.memory_allocated(), torch.cuda.memory_reserved()
            self.note("gpu_mem", reserved + (allocated if "legacy" in sys.argv else 0))
            self.note("gpu_mem_allocated_gib", allocated)
            self.note("gpu_mem_reserved_gib", reserved)
            torch.cuda.reset_peak_memory_stats()
        def on_train_batch_end(self, *_):
            self.note("gpu_mem_peak_gib", torch.cuda.max_memory_allocated())

    class Model(L.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(width, width)
        def training_step(self, x, _):
            return self.layer(x.expand(width, width)).mean()
        def validation_step(self, x, _):
            self.training_step(x, _)
        test_step = predict_step = validation_step
        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    loader = torch.utils.data.DataLoader([torch.ones(width)] * 3)
    class Subclass(GPUMemMonitor):
        def __init__(self):
            pass
    monitor, model = GPUMemMonitor(True) if "legacy" in sys.argv else Subclass(), Model()
    def trainer(name, *callbacks):
        return L.Trainer(max_epochs=1, log_every_n_steps=1, callbacks=[monitor, *callbacks],
                         logger=loggers.TensorBoardLogger(name), num_sanity_val_steps=0,
                         enable_checkpointing=not on_gpu)
    trainer("fit", *[Oracle()] * on_gpu).fit(model, loader)
    trainer("validate").validate(model, loader)
    trainer("test").test(model, loader)
    trainer("predict").predict(model, loader)
    json.dump(expected, open("expected.json", "w"))
"""


def scalars(box, folder):
    return last_json(box.execute(sys.executable, PROGRAMS / "tensorboard_scalars.py", folder))


@pytest.mark.parametrize(
    "arguments", [["lightning.pytorch"], ["pytorch_lightning", "legacy"]], ids=" ".join
)
def test_logs_pytorchs_figures_to_tensorboard_and_the_progress_bar(box, arguments):
    done = box.run(box.write(TRAINING), *arguments, gpu=["--allow-writes"], env={"COLUMNS": "200"})
    expected = last_json(box.execute("cat", "expected.json"))
    logged = scalars(box, "fit")
    assert min(expected["gpu_mem_peak_gib"]) > 1
    for name, values in expected.items():
        assert logged[name] == pytest.approx(values)
    assert "gpu_mem" in done.stdout
    assert "gpu_mem_peak_gib" not in done.stdout
    assert len(scalars(box, "test")["gpu_mem_peak_gib"]) == 3
    assert len(scalars(box, "predict")["predict/gpu_mem"]) == 3
    assert box.main_process()["steps"] == 3


def test_on_the_cpu_it_is_silent_and_stages_are_named(box):
    box.run(box.write(TRAINING), "lightning.pytorch")
    assert not [name for name in scalars(box, "fit") if "gpu_mem" in name]
    stages = stages_of(box.main_process(), "cpu")
    assert {name: stage["calls"] for name, stage in stages.items() if "forward" not in name} == {
        "train": 1,
        "train/optimizer": 3,
        "train/backward": 3,
        "train/save": 1,
        "eval": 2,
        "predict": 1,
    }
