import pytest

from harness import last_json, stages_of

RUNNER = """
import itertools, json, sys, torch
from mmengine.evaluator import BaseMetric
from mmengine.model import BaseModel
from mmengine.runner import Runner

class Model(BaseModel):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(256, 4096)
    def forward(self, x, mode):
        y = self.layer(x)
        return {"loss": y.mean()} if mode == "loss" else [y.mean()]

class Nothing(BaseMetric):
    default_prefix = "nothing"
    def process(self, batch, outputs):
        self.results.append(0)
    def compute_metrics(self, results):
        return {"zero": 0}

def train_and_test(**hook):
    loader = torch.utils.data.DataLoader([{"x": torch.ones(512, 256)}] * 6, 2)
    runner = Runner(
        Model(), "work", train_dataloader=loader, val_dataloader=loader, test_dataloader=loader,
        train_cfg=dict(by_epoch=True, max_epochs=2), val_cfg={}, test_cfg={},
        val_evaluator=[Nothing()], test_evaluator=[Nothing()],
        optim_wrapper=dict(optimizer=dict(type="SGD", lr=0.1)),
        custom_hooks=[dict(type="EmptyCacheHook", **hook)])
    runner.train(), runner.test()
    return runner
"""


def test_release_calls_match_the_originals_for_every_flag(box):
    done = box.python(
        RUNNER
        + """
real, calls = torch.cuda.empty_cache, []
def spy():
    frame = sys._getframe()
    while frame.f_code.co_name != "call_hook":
        frame = frame.f_back
    calls.append(frame.f_locals["fn_name"])
    real()
torch.cuda.empty_cache = spy

def all_flags():
    seen = []
    for flags in itertools.product([False, True], repeat=3):
        calls.clear()
        runner = train_and_test(**dict(zip(["before_epoch", "after_epoch", "after_iter"], flags)))
        (hook,) = [each for each in runner.hooks if type(each).__name__ == "EmptyCacheHook"]
        seen.append([list(calls), sorted(hook.get_triggered_stages()), hook.priority])
    return type(hook).__module__, seen

original = all_flags()
import memgauge.integrations.mmengine
ours = all_flags()
calls.clear()
train_and_test(after_iter=True, when="pressure")
print(json.dumps([original, ours, calls]))
""",
        gpu=[],
    )
    (original_module, original), (our_module, ours), without_pressure = last_json(done)
    assert (original_module[:8], our_module[:8]) == ("mmengine", "memgauge")
    assert ours == original
    assert [len(calls) for calls, *_ in original] == [0, 15, 5, 20, 5, 20, 10, 25]
    assert without_pressure == []
    assert "EmptyCacheHook freed " in done.stdout


@pytest.mark.parametrize("gpu", [None, []], ids=["cpu", "virtual GPU"])
def test_stages_are_named(box, gpu):
    box.run(box.write(RUNNER + "import memgauge.integrations.mmengine\ntrain_and_test()"), gpu=gpu)
    process = box.main_process()
    calls = {name: stage["calls"] for name, stage in stages_of(process, "host").items()}
    assert calls == {"train": 1, "train/save": 2, "train/eval": 2, "predict": 1}
    assert process["steps"] == 6
