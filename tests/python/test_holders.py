"""The search for what holds growing memory, and that it does no harm."""

import pytest

import memgauge
from harness import MiB, last_json, line_number, verdict_of

LOOP = """
import torch
from torch import nn
model = nn.Linear(1024, 1024).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

def step():
    output = model(torch.ones(1024, 1024, device="cuda"))
    output.sum().backward()
    optimizer.step()
    return output.detach()
"""


def verdict_after(box, source, **options):
    script = box.write(LOOP + source)
    done = box.run(script, gpu=["--capacity", "1GiB"], **options)
    return verdict_of(box.report()), done, script


@pytest.mark.every_torch
@pytest.mark.parametrize("reentrant", [True, False])
def test_the_search_does_not_rerun_a_checkpointed_forward(box, reentrant):
    verdict, done, _ = verdict_after(
        box,
        f"""
from torch.utils.checkpoint import checkpoint
calls, kept = [], []
def part(x):
    calls.append(None)
    return model(x).tanh()
for _ in range(30):
    step()
    x = torch.ones(1024, 1024, device="cuda", requires_grad=True)
    kept.append(checkpoint(part, x, use_reentrant={reentrant}).sin().sum())
print(len(calls))
""",
    )
    assert last_json(done) == 30
    assert (verdict["kind"], verdict["holder"]) == ("leak", "kept")


def test_the_search_neither_keeps_nor_frees_anything(box):
    verdict, done, _ = verdict_after(
        box,
        """
import gc, json, weakref
class Ring:
    def __init__(self):
        self.me = self

def train():
    gc.disable()
    garbage = weakref.ref(Ring())
    history, survivors = [], 0
    for _ in range(30):
        local = torch.ones(1, device="cuda")
        watch = weakref.ref(local)
        history.append(step())
        del local
        survivors += watch() is not None
    print(json.dumps([survivors, garbage() is not None, gc.isenabled()]))
train()
""",
    )
    assert last_json(done) == [0, True, False]
    assert verdict["holder"] == "history"


def test_the_search_runs_none_of_the_programs_code(box):
    verdict, done, _ = verdict_after(
        box,
        """
calls = []
class Touchy:
    __slots__ = ("store",)
    def __getattribute__(self, name):
        calls.append(name)
        return object.__getattribute__(self, name)
class Loud(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        calls.append(function)
        return super().__torch_function__(function, types, args, kwargs or {})
box = Touchy()
box.store = []
keep = box.store.append
calls.clear()
for _ in range(30):
    keep(step().as_subclass(Loud))
print(len(calls))
""",
    )
    assert last_json(done) == 0
    assert verdict["holder"] == "box.store"


def test_a_holder_in_another_module_is_found_from_a_training_thread(box):
    box.write("SEEN = {}\n", "registry.py")
    verdict, _, script = verdict_after(
        box,
        """
import registry, threading
def train():
    for i in range(30):
        registry.SEEN[f"step {i}"] = step()
thread = threading.Thread(target=train)
thread.start()
thread.join()
""",
    )
    assert (verdict["holder"], verdict["line"]) == ("registry.SEEN", line_number(script, "SEEN["))


# More references than one search may follow.
CORPUS = "corpus = [[0] * 25_000 for _ in range(1000)]\n"
GAVE_UP = "unknown: the search gave up after "


def held_by(finding):
    return [each["text"] for each in finding["evidence"] if each["label"] == "Held by"]


def test_a_dataset_does_not_use_up_the_search(box):
    box.write("class Log:\n    slots = [None] * 100_000\n", "registry.py")
    source = """
import registry
for i in range(30):
    registry.Log.slots[i] = step()
"""
    verdict, _, _ = verdict_after(box, CORPUS + source)
    assert verdict["holder"] == "registry.Log.slots"


@pytest.mark.parametrize("dataset", [CORPUS, ""], ids=["dataset", "none"])
def test_the_search_says_when_it_gave_up(box, dataset):
    source = """
import ctypes
for _ in range(20):
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(step()))
"""
    verdict, done, _ = verdict_after(box, dataset + source)
    assert (verdict["kind"], verdict["holder"]) == ("leak", None)
    assert ("the search for its holder gave up" in done.stderr) == bool(dataset)
    assert [text.startswith(GAVE_UP) for text in held_by(verdict)] == [True] * bool(dataset)
    for text in held_by(verdict):
        assert int(text.removeprefix(GAVE_UP).split()[0].replace(",", "")) <= 20_000_000


@pytest.mark.own_start
def test_host_memory_is_traced_beside_a_dataset(box):
    script = box.write(f"""
        import time, types, numpy, torch, memgauge
        {CORPUS}
        run = types.SimpleNamespace(corpus=corpus, log={{"images": []}})
        for _ in range(120):
            run.log["images"].append(numpy.ones(1 << 18))
            memgauge.step()
            time.sleep(0.01)
    """)
    box.run(script)
    verdict = verdict_of(box.report())
    assert (verdict["kind"], verdict["holder"]) == ("host_leak", "run.log['images']")


@pytest.mark.parametrize(
    ("memory", "container"), [("memory", "deque(maxlen=5000)"), ("replay.MEMORY", "[]")]
)
def test_a_buffer_is_blamed_and_not_the_batch_drawn_from_it(box, memory, container):
    box.write("", "replay.py")
    source = f"""
import random, replay
from collections import deque
{memory} = {container}
state = torch.ones(1 << 17, device="cuda")
for t in range(160):
    following = torch.ones(1 << 17, device="cuda")
    {memory}.append((state, t, following))
    state = following
    if t >= 32 and t % 2 == 0:
        states, _, nexts = zip(*random.sample({memory}, 32))
        batch = list(states)
        optimizer.step()
"""
    verdict, done, script = verdict_after(box, source)
    assert (verdict["holder"], verdict["line"]) == (memory, line_number(script, ".append("))
    assert f"held by `{memory}` at" in done.stderr


def test_a_sample_of_very_many_blocks_gives_a_buffers_limit(box):
    source = """
import memgauge
from collections import deque
recent = deque(maxlen=4 << 20)
for _ in range(7):
    recent.extend(torch.empty(128, device="cuda") for _ in range(11_000))
    memgauge.step()
"""
    verdict, _, _ = verdict_after(box, source)
    assert verdict["holder"] == "recent"
    limit = verdict["summary"].partition("up to ")[2].removesuffix(" MiB, which will not fit")
    assert int(limit.replace(",", "")) == pytest.approx(4 * 512, rel=0.01)


@pytest.mark.parametrize(
    ("expression", "unfinished"),
    [
        ("[step() for _ in range(30)]", "<list comprehension>"),
        ("{i: step() for i in range(30)}", "<dict comprehension>"),
        ("list(step() for _ in range(30))", "<unnamed list>"),
    ],
)
def test_a_container_is_described_until_it_has_a_name(box, expression, unfinished):
    verdict, done, script = verdict_after(box, f"kept = {expression}")
    line = line_number(script, "kept =" if "comprehension" in unfinished else "output = model")
    assert f"held by `{unfinished}` at train.py:{line}" in done.stderr
    assert verdict["holder"] == "kept"


def test_the_warning_comes_in_time_and_its_forecast_holds(box):
    verdict, done, _ = verdict_after(
        box,
        """
import sys
kept = []
while True:
    kept.append(step())
    print("step", len(kept), file=sys.stderr)
""",
        status=1,
    )
    before, warning = done.stderr.split("memgauge: cuda:0 grows 4.0 MiB a step; held by `kept`")
    assert "step 60\n" not in before
    forecast = int(warning.split("near step ")[1].split()[0])
    assert forecast == pytest.approx(verdict["fail_step"], rel=0.1)


@pytest.mark.parametrize(("limit", "severity"), [(100, "note"), (1000, "warning")])
def test_a_buffer_that_is_still_filling_is_given_its_limit(box, limit, severity):
    source = f"""
from collections import deque
recent = deque(maxlen={limit})
for _ in range(50):
    recent.append(step())
"""
    _, done, _ = verdict_after(box, source)
    (finding,) = box.report()["findings"]
    assert (finding["kind"], finding["severity"]) == ("growing", severity)
    assert f"up to {limit * 4:,} MiB" in finding["summary"]
    assert ("memgauge: cuda:0 grows" in done.stderr) == (severity == "warning")


def test_a_leak_is_seen_from_counters_alone(box):
    source = "kept = [step() for _ in range(60)]"
    verdict, _, _ = verdict_after(box, source, env={"MEMGAUGE_HOOKS": "none"})
    assert verdict["kind"] == "leak"
    assert verdict["bytes_per_step"] == pytest.approx(4 * MiB, rel=0.1)


def test_fail_on(box):
    verdict_after(box, "kept = [step() for _ in range(30)]")
    for kinds, status in [("leak", 1), ("gc_cycle,warning", 1), ("error", 0), ("host_leak", 0)]:
        box.memgauge("report", "out", "--fail-on", kinds, status=status)
    assert "not a kind of" in box.memgauge("report", "out", "--fail-on", "x", status=2).stderr
    report = memgauge.load(box.folder / "out")
    assert report.findings_matching("leak") == ["leak: cuda:0 grows 4.0 MiB a step"]
    assert report.findings_matching("error") == report.over_budget("1GiB") == []
    assert "over the budget of 100 MiB" in report.over_budget(100 * MiB)[0]


def test_a_crash_is_not_put_down_to_a_leak_beside_it(box):
    source = "kept = [step() for _ in range(60)]\nraise ValueError"
    _, done, _ = verdict_after(box, source, status=1, env={"RANK": "3", "WORLD_SIZE": "4"})
    assert "memgauge: rank 3: cuda:0 grows" in done.stderr
    assert "\nFAILED; ALSO LEAK  cuda:0 grows 4.0 MiB a step" in done.stderr


@pytest.mark.parametrize("name", ["f'task{i % 8}'", "f'epoch{i // 6}'", "f'step{i}'"])
def test_a_leak_is_one_leak_whatever_its_stages_are_called(box, name):
    script = box.write(f"""
        import torch, memgauge
        kept = []
        for i in range(48):
            with memgauge.stage({name}):
                kept.append(torch.empty(1 << 20, device="cuda"))
            memgauge.step()
    """)
    assert "48 increases" in box.run(script, gpu=[]).stderr
    verdict = verdict_of(box.report())
    assert (verdict["kind"], verdict["bytes_per_step"]) == ("leak", 4 << 20)
