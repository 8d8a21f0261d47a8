"""Steps and phases, found with no change to the script."""

import pytest

from harness import MiB, device_of, last_json, line_number, stages_of

pytestmark = pytest.mark.every_torch


def test_phase_peaks_equal_pytorchs_measured_with_resets(box):
    script = box.write("""
        import json, torch
        from torch import nn

        model = nn.Sequential(nn.Linear(1024, 4096), nn.GELU(), nn.Linear(4096, 1024)).cuda()
        optimizer = torch.optim.AdamW(model.parameters())
        x = torch.ones(2048, 1024, device="cuda")
        figures = {}
        def measure(name, work):
            torch.cuda.reset_peak_memory_stats()
            begin = torch.cuda.memory_allocated()
            result = work()
            retained = torch.cuda.memory_allocated() - begin
            figures[name] = [torch.cuda.max_memory_allocated(), retained]
            return result
        loss = measure("forward", lambda: nn.functional.mse_loss(model(x), x))
        seed = torch.ones_like(loss)
        figures["forward"][1] += 512
        measure("backward", lambda: loss.backward(seed))
        torch.empty(1 << 28, device="cuda")  # in no phase
        measure("optimizer", optimizer.step)
        print(json.dumps(figures))
    """)
    expected = last_json(box.run(script, gpu=[]))
    process = box.main_process()
    stages = stages_of(process, "cuda:0")
    assert {name: [s["peak"], s["retained"]] for name, s in stages.items()} == expected
    peak = device_of(process)["at_peak"]
    assert (peak["stage"], peak["line"]) == (None, line_number(script, "in no phase"))
    assert peak["categories"]["gradients"] > 32 * MiB


STYLES = """
    import json, torch, memgauge
    from torch import nn
    from torch.utils.checkpoint import checkpoint

    model, x = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 1)), torch.ones(4, 8)
    def backward():
        loss = model(x).sum()
        loss.backward()
        return loss
    def SGD(module=model):
        return torch.optim.SGD(module.parameters(), lr=0.01)

    def accumulation(optimizer=SGD()):
        backward(), backward(), optimizer.step()
    def closure(optimizer=SGD()):
        optimizer.step(backward)
    class Subclass(torch.optim.SGD):
        def step(self):
            super().step()
    def subclass(optimizer=Subclass(model.parameters())):
        backward(), optimizer.step()
    def two_optimizers(first=SGD(model[0]), second=SGD(model[1])):
        backward(), first.step(), second.step()
    def new_optimizer_each_time():
        backward(), SGD().step()
    def reentrant_checkpoint(optimizer=SGD()):
        checkpoint(model, x.clone().requires_grad_(), use_reentrant=True).sum().backward()
        optimizer.step()
    def failing_step(optimizer=SGD()):
        try:
            optimizer.step(lambda: 1 / 0)
        except ZeroDivisionError:
            backward(), optimizer.step()
    def own_names(optimizer=SGD()):
        with memgauge.stage("train"):
            with memgauge.stage("forward"):
                loss = model(x).sum()
            loss.backward(), optimizer.step()
    def inference():
        with torch.no_grad():
            model(torch.ones(4, 8))
    def marked_by_hand(optimizer=SGD()):
        backward(), optimizer.step(), memgauge.step()

    results = {}
    for style in (accumulation, closure, subclass, two_optimizers, new_optimizer_each_time,
                  reentrant_checkpoint, failing_step, own_names, inference, marked_by_hand):
        with memgauge.record(style.__name__):
            style(), style(), style()
        process = memgauge.load(style.__name__).processes[0]
        calls = {s.name: s.calls for s in process.stages if s.device == "cpu"}
        results[style.__name__] = {"steps": process.steps, **calls}
    print(json.dumps(results))
"""


def test_every_style_of_loop_counts_right(box):
    usual = {"steps": 3, "forward": 3, "backward": 3, "optimizer": 3}
    assert last_json(box.python(STYLES)) == {
        "accumulation": {**usual, "forward": 6, "backward": 6},
        "closure": usual,
        "subclass": usual,
        "two_optimizers": {**usual, "optimizer": 6},
        "new_optimizer_each_time": usual,
        "reentrant_checkpoint": usual,
        "failing_step": {**usual, "optimizer": 6},
        "own_names": {
            "steps": 3,
            **dict.fromkeys(["train", "train/forward", "train/backward", "train/optimizer"], 3),
        },
        "inference": {"steps": 0, "forward": 3},
        "marked_by_hand": usual,
    }


def test_compiled_training_gains_no_graph_break(box):
    script = box.write("""
        import contextlib, json, sys, torch
        from torch._dynamo.utils import counters
        if watched := "memgauge" in sys.modules:
            import memgauge

        model = torch.nn.Linear(8, 8)
        optimizer = torch.optim.Adam(model.parameters())
        graphs = []
        def backend(graph, inputs):
            graphs.append(len(graph.graph.nodes))
            return graph
        @torch.compile(backend=backend)
        def train_step(x):
            with memgauge.stage("inside") if watched else contextlib.nullcontext():
                loss = model(x).sum()
            loss.backward()
            optimizer.step()
        for _ in range(4):
            train_step(torch.ones(2, 8))
        print(json.dumps([graphs, sum(counters["graph_break"].values())]))
    """)
    graphs, breaks = last_json(box.execute("python", script))
    done = box.run(script)
    assert last_json(done)[0] == graphs
    assert last_json(done)[1] <= breaks
    assert "Warning" not in done.stderr
    assert box.main_process()["steps"] == 4
