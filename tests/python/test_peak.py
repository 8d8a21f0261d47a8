"""What fills the peak: categories, modules and lines."""

import pytest

from harness import MiB, device_of, last_json, line_number

TRAINING = """
    import json, sys, torch
    from torch import nn
    from torch.utils.checkpoint import checkpoint
    import memgauge

    def rounded(tensors):
        storages = {t.untyped_storage().data_ptr(): t.untyped_storage().nbytes()
                    for t in tensors if t.is_cuda}
        return sum(blocks()[address] for address in storages)

    def blocks():
        return {b["address"]: b["size"] for s in torch.cuda.memory_snapshot() for b in s["blocks"]}

    def train(folder, kind, options):
        model = nn.Sequential(nn.Embedding(999, 512), nn.Linear(512, 700), nn.LayerNorm(700),
                              nn.Linear(700, 512), nn.Linear(512, 999)).cuda()
        model[4].weight = model[0].weight
        model.register_buffer("table", torch.ones(5000, device="cuda"))
        model[2].requires_grad_(False)
        optimizer = getattr(torch.optim, kind)(model.parameters(), lr=0.1, **options)
        with memgauge.record(folder):
            for step in range(3):
                optimizer.zero_grad()
                model(torch.zeros(8, dtype=torch.long, device="cuda")).sum().backward()
                optimizer.step()
            torch.empty(300 << 20, dtype=torch.uint8, device="cuda")
        state = [t for s in optimizer.state.values() for t in s.values() if torch.is_tensor(t)]
        return {
            "parameters": rounded(model.parameters()),
            "gradients": rounded(p.grad for p in model.parameters() if p.grad is not None),
            "optimizer": rounded(state),
        }

    print(json.dumps({
        f"{kind}-{way}": train(f"{kind}-{way}", kind, {way: True, **extra})
        for kind, extra in [("SGD", {"momentum": 0.9}), ("AdamW", {})]
        for way in ("foreach", "fused")
    }))
"""


@pytest.mark.every_torch
def test_categories_equal_the_real_tensors(box):
    for folder, expected in last_json(box.python(TRAINING, gpu=[])).items():
        categories = device_of(box.main_process(folder))["at_peak"]["categories"]
        assert {name: categories[name] for name in expected} == expected, folder
        assert min(expected.values()) > 4 * MiB
        assert categories["activations"] + categories["temporaries"] == 0


@pytest.mark.every_torch
@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_backward_allocations_go_to_their_forward_line_and_module(box, device):
    script = box.write(f"""
        import torch
        from torch import nn

        class Widen(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                return x.clone()

            @staticmethod
            def backward(ctx, gradient):
                scratch = gradient.new_empty(50 << 20)
                return gradient

        class Part(nn.Module):
            def forward(self, x):
                return Widen.apply(x)

        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.stem, self.odd = nn.Linear(1024, 1024), Part()
                self.layers = nn.ModuleList([nn.Linear(1024, 2048), nn.Linear(2048, 256)])

            def forward(self, x):
                x = self.odd(self.stem(x))
                x = self.layers[0](x)
                return self.layers[1](x)

        net = Net().to("{device}")
        net(torch.ones(4, 1024, device="{device}")).sum().backward()
    """)
    box.run(script, gpu=[] if device == "cuda" else None)
    peak = device_of(box.main_process(), "cuda:0" if device == "cuda" else "cpu")["at_peak"]
    modules = {module["name"]: module["bytes"] / MiB for module in peak["modules"]}
    assert modules["net.odd"] == pytest.approx(200, abs=0.1)
    # Weights, and gradients for the layers that the backward pass has been through.
    assert modules["net.stem"] == pytest.approx(4, abs=0.1)
    assert modules["net.layers.0"] == pytest.approx(16, abs=0.1)
    assert modules["net.layers.1"] == pytest.approx(4, abs=0.1)
    backward = {line["line"]: line["in_backward"] / MiB for line in peak["lines"]}
    assert backward[line_number(script, "x.clone()")] == pytest.approx(200, abs=0.1)
    assert backward[line_number(script, "self.layers[0](x)")] == pytest.approx(8, abs=0.1)
    assert peak["categories"]["temporaries"] / MiB == pytest.approx(200, abs=0.1)
    assert peak["categories"]["gradients"] / MiB == pytest.approx(10, abs=0.1)


@pytest.mark.parametrize("reentrant", [True, False])
def test_recomputed_activations_are_activations(box, reentrant):
    script = box.write(f"""
        import torch
        from torch import nn
        from torch.utils.checkpoint import checkpoint
        block = nn.Sequential(nn.Linear(64, 4096), nn.Tanh(), nn.Linear(4096, 64)).cuda()
        x = torch.ones(8192, 64, device="cuda", requires_grad=True)
        checkpoint(block, x, use_reentrant={reentrant}).sum().backward()
    """)
    box.run(script, gpu=[])
    peak = device_of(box.main_process())["at_peak"]
    assert peak["stage"] == "backward"
    assert peak["categories"]["activations"] >= 128 * MiB
    assert peak["categories"]["temporaries"] >= 128 * MiB
    assert peak["modules"][0]["name"] == "block.1"


def test_a_model_that_never_trains_has_parameters_and_names(box):
    script = box.write("""
        import torch
        from torch import nn

        @torch.no_grad()
        def serve():
            teacher = nn.Sequential(nn.Linear(1024, 1024, bias=False), nn.ReLU()).cuda()
            return len(teacher(torch.ones(8192, 1024, device="cuda")))

        serve()
    """)
    box.run(script, gpu=[])
    peak = device_of(box.main_process())["at_peak"]
    assert peak["categories"]["parameters"] == 4 * MiB
    assert "teacher.0" in [module["name"] for module in peak["modules"]]
