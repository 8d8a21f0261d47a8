"""Each cause is named with the line to change, its printed fix works, and look-alikes get none."""

import textwrap
from pathlib import Path

import pytest

from harness import MiB, device_of, line_number, verdict_of

CAUSES = Path(__file__).parent / "causes"
START = """\
import torch
import torch.nn.functional as F
from torch import nn
torch.set_default_device("cuda")
def mlp(width=2048, depth=6):
    return nn.Sequential(*[m for _ in range(depth) for m in (nn.Linear(width, width), nn.ReLU())])
"""


def run(box, source, mib, *, dies, output="out"):
    script = box.write(source, f"{output}.py")
    box.run(script, gpu=["--capacity", f"{mib}MiB"], status=int(dies), output=output)
    return script, box.report(output)


def program(body):
    return START + textwrap.dedent(body)


def causes_in(report):
    return {each["cause"] for each in report["findings"]} - {None}


def check_death_and_fix(box, source, mib, cause, line, advice, edit):
    script, report = run(box, source, mib, dies=True)
    verdict = verdict_of(report)
    assert (verdict["cause"], verdict["severity"]) == (cause, "error"), verdict
    assert (verdict["file"], verdict["line"]) == (str(script), line_number(script, line))
    assert advice in verdict["advice"]
    assert verdict["bytes_at_stake"] >= mib * MiB / 10
    device = device_of(report["processes"][0])
    in_use = device["at_failure"]
    for parts in (in_use["lines"], in_use["modules"], in_use["tensors"]):
        assert sum(part["bytes"] for part in parts) == device["last_oom"]["allocated"]
    assert sum(in_use["categories"].values()) == device["last_oom"]["allocated"]
    title = box.memgauge("report", "out").stdout.partition("  ")[0]
    assert title == "OUT OF MEMORY: " + cause.replace("_", " ").upper()
    assert edit[0] in source
    _, fixed = run(box, source.replace(*edit), mib, dies=False, output="fixed")
    assert verdict_of(fixed) is None
    assert cause not in causes_in(fixed) or cause == "logits"


def report_case(name, *rest, marks=()):
    return pytest.param(name, *rest, id=name, marks=marks)


@pytest.mark.parametrize(
    ("name", "mib", "cause", "line", "advice", "edit"),
    [
        report_case(
            "eval_without_no_grad", 2048, "graph_without_backward", "scores = net(", "no_grad()",
            ("scores = net(images)", "with torch.no_grad(): scores = net(images)"),
            marks=pytest.mark.every_torch,
        ),
        report_case(
            "checkpoint_kept_on_gpu", 1700, "checkpoint_copy", "torch.load(", 'map_location="cpu"',
            ("torch.load(path)", 'torch.load(path, map_location="cpu")'),
        ),
        report_case(
            "outputs_outlive_their_use", 2048, "kept_after_use", "output = model(", "`del output`",
            ("loss.backward()", "del output; loss.backward()"),
        ),
        report_case(
            "earlier_trial_alive", 1536, "earlier_model", "self.factor)", "gc.collect()",
            ("def run_fold():\n", "def run_fold():\n    import gc; gc.collect()\n"),
        ),
        report_case(
            "full_logits_upcast", 1536, "logits", "logits.float()", "chunks",
            (
                "F.cross_entropy(logits.float(), labels)",
                "sum(F.cross_entropy(a.float(), b)"
                " for a, b in zip(logits.chunk(8), labels.chunk(8)))",
            ),
        ),
        report_case(
            "attention_math_path", 2048, "attention_matrix", "self.attend(h", "need_weights=False",
            ("(h, h, h)", "(h, h, h, need_weights=False)"),
        ),
        report_case(
            "broadcast_temporary", 2048, "broadcast", ".pow(2)", "torch.cdist",
            ("(a[:, :, None] - b[:, None]).pow(2).sum(-1)", "torch.cdist(a, b).square()"),
        ),
        report_case(
            "hooks_never_removed", 2048, "hooks", "register_forward_hook", "remove()",
            (
                "layer.register_forward_hook(self.note)",
                "Viewer.last and Viewer.last.remove()\n"
                "        Viewer.last = layer.register_forward_hook(self.note)\n    last = None",
            ),
        ),
        report_case(
            "optimizer_temporaries", 2048, "optimizer_temporaries", "optim.Adam(", "fused=True",
            ("lr=1e-4", "lr=1e-4, fused=True"),
        ),
        report_case(
            "checkpointing_not_in_effect", 2048, "checkpointing_off", "backbone.eval()",
            "train() on `backbone`", ("backbone.eval()", "backbone.train()"),
        ),
        report_case(
            "untrained_weights_get_gradients", 1536, "untrained_gradients", "self.base =",
            "`model.*.base`",
            ("nn.Linear(width, width)", "nn.Linear(width, width).requires_grad_(False)"),
        ),
    ],
)  # fmt: skip
def test_public_reports(box, name, mib, cause, line, advice, edit):
    check_death_and_fix(box, (CAUSES / f"{name}.py").read_text(), mib, cause, line, advice, edit)


DEATHS = {
    "retry inside except": (
        """
        model = mlp()
        opt = torch.optim.SGD(model.parameters())
        def step(size):
            hidden = model(torch.rand(size, 2048))
            hidden.sum().backward()
        try:
            step(40000)
        except torch.OutOfMemoryError:
            step(8000)  # change
        """,
        "exception", "after that block", ("    step(8000)", "    pass\nstep(8000)"),
    ),
    "a model in a variable": (
        """
        for trial in range(2):
            model = mlp(4096, 7)  # change
            opt = torch.optim.SGD(model.parameters())
            model(torch.rand(8, 4096)).sum().backward()
            opt.step()
        """,
        "earlier_model", "`del model, opt`", ("    opt.step()", "    opt.step(); del model, opt"),
    ),
    "models in a list": (
        """
        results = []
        def trial():
            model = mlp(4096, 3)
            opt = torch.optim.SGD(model.parameters())
            for _ in range(3):
                model(torch.rand(8, 4096)).sum().backward()
                opt.step()
            results.append({"model": model})  # change
        for _ in range(3):
            trial()
        """,
        "earlier_model", "`results`", ('{"model": model}', '{"score": 1}'),
    ),
    "any loader": (
        """
        model = mlp(4096, 5)
        saved = {name: value.cpu().numpy() for name, value in model.state_dict().items()}
        weights = {name: torch.as_tensor(value) for name, value in saved.items()}  # change
        model.load_state_dict(weights)
        model(torch.rand(2000, 4096)).sum().backward()
        """,
        "checkpoint_copy", "`del weights`", ("(weights)\n", "(weights); del weights\n"),
    ),
    "last batch's outputs": (
        """
        model = nn.Sequential(nn.Linear(64, 40000))
        @torch.no_grad()
        def predict():
            for _ in range(3):
                scores = model(torch.rand(4000, 64))  # change
                print(scores.argmax(1)[0])
        predict()
        """,
        "kept_after_use", "`del scores`", ("[0])", "[0]); del scores"),
    ),
    "outputs under two names": (
        """
        model = nn.Sequential(nn.Linear(64, 40000))
        with torch.no_grad():
            for _ in range(3):
                outputs = {"scores": model(torch.rand(4000, 64))}  # change
                first = outputs["scores"][0]
                print(first.argmax())
        """,
        "kept_after_use", "`del outputs, first`", ("argmax())", "argmax()); del outputs, first"),
    ),
    "gradients during evaluation": (
        """
        model = mlp(4096, 5)
        opt = torch.optim.SGD(model.parameters())
        for _ in range(3):
            opt.zero_grad()
            model(torch.rand(8, 4096)).sum().backward()
            opt.step()
        with torch.no_grad():
            model(torch.rand(9000, 4096))  # change
        """,
        "kept_after_use", "zero_grad(", ("with torch", "opt.zero_grad()\nwith torch"),
    ),
    "a key-value cache": (
        """
        from transformers import LlamaConfig, LlamaModel
        sizes = {"hidden_size": 256, "intermediate_size": 256, "num_attention_heads": 4}
        model = LlamaModel(LlamaConfig(**sizes))
        with torch.no_grad():
            model(torch.ones(64, 512, dtype=torch.long))  # change
        """,
        "kept_after_use", "use_cache=False", ("torch.long))", "torch.long), use_cache=False)"),
    ),
    "variables that end at different lines": (
        """
        model = nn.Sequential(nn.Linear(64, 40000))
        wide = model(torch.rand(3000, 64))  # change
        half = wide[:1200].clone()
        loss = half.log_softmax(1).mean()
        loss.backward()
        """,
        "kept_after_use", "line 10, and `del half` after the last use on line 11",
        ("loss.backward()", "del wide, half; loss.backward()"),
    ),
    "untrained weights in the first forward pass": (
        """
        backbone = nn.Sequential(*[nn.Linear(4096, 4096) for _ in range(6)])  # change
        head = nn.Linear(4096, 2)
        opt = torch.optim.SGD(head.parameters())
        for _ in range(2):
            head(backbone(torch.rand(7000, 4096))).sum().backward()
            opt.step()
        """,
        "untrained_gradients", "`backbone.*`",
        ("head = ", "backbone.requires_grad_(False); head = "),
    ),
    "a teacher that runs before its student": (
        """
        teacher = nn.Sequential(*[nn.Linear(512, 512) for _ in range(24)]).eval()  # change
        student = nn.Linear(512, 512)
        opt = torch.optim.SGD(student.parameters())
        for _ in range(2):
            x = torch.rand(32000, 512)
            target = teacher(x)
            F.mse_loss(student(x), target).backward()
            opt.step()
        """,
        "untrained_gradients", "`teacher", (".eval()", ".eval().requires_grad_(False)"),
    ),
    "a column against a row": (
        """
        model = nn.Linear(16, 1)
        targets = torch.rand(20000)
        loss = F.l1_loss(model(torch.rand(20000, 16)), targets)  # change
        """,
        "broadcast", "squeeze(-1)", ("16)), targets", "16)).squeeze(-1), targets"),
    ),
    "attention written out": (
        """
        def mix(q, k, v):
            return (q @ k.mT).softmax(-1) @ v  # change
        q, k, v = torch.rand(3, 4, 8, 4096, 64, requires_grad=True)
        mix(q, k, v).sum().backward()
        """,
        "attention_matrix", "scaled_dot_product_attention",
        ("(q @ k.mT).softmax(-1) @ v", "F.scaled_dot_product_attention(q, k, v)"),
    ),
    "inference in training mode": (
        """
        model = mlp(2048, 12)
        print(model(torch.rand(12000, 2048)).argmax())  # change
        """,
        "graph_without_backward", "no_grad", ("print(", "with torch.no_grad(): print("),
    ),
}  # fmt: skip


ON_EVERY_TORCH = {"retry inside except", "a model in a variable", "attention written out"}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.every_torch] * (name in ON_EVERY_TORCH))
        for name in DEATHS
    ],
)
@pytest.mark.quick
def test_other_forms(box, name):
    body, cause, advice, edit = DEATHS[name]
    check_death_and_fix(box, program(body), 1024, cause, "# change", advice, edit)


# Each would die of its size, and has something that one of the causes has too.
LOOK_ALIKES = {
    "saliency in eval mode": """
        model = mlp(2048, 12).eval()
        for _ in range(5):
            x = torch.rand(SIZE, 2048, requires_grad=True)
            saliency = torch.autograd.grad(model(x).sum(), x)[0].abs().amax()
    """,
    "recurrent state": """
        cells, state = nn.ModuleList([nn.Linear(2048, 2048)] * 3), torch.zeros(SIZE, 2048)
        opt = torch.optim.SGD(cells.parameters())
        for _ in range(5):
            state = state.detach()
            for time in range(4):
                for cell in cells:
                    state = cell(state).tanh()
            state.sum().backward()
            opt.step()
    """,
    "a GAN": """
        maker, judge = mlp(), mlp()
        makers, judges = (torch.optim.SGD(each.parameters()) for each in (maker, judge))
        for _ in range(5):
            fake = maker(torch.rand(SIZE, 2048))
            judge(fake.detach()).sum().backward()
            judges.step()
            judge(fake).sum().backward()
            makers.step()
    """,
    "an average of the weights": """
        import copy
        model = mlp(2048, 12)
        average, shadow = copy.deepcopy(model).eval(), copy.deepcopy(model.state_dict())
        opt = torch.optim.SGD(model.parameters())
        for _ in range(5):
            model(torch.rand(SIZE, 2048)).sum().backward()
            opt.step()
            with torch.no_grad():
                for old, (name, new) in zip(average.parameters(), model.named_parameters()):
                    old.lerp_(new, 0.01)
                    shadow[name].lerp_(new, 0.001)
    """,
    "gradient accumulation with master weights": """
        model = mlp(2048, 24).bfloat16()
        masters = [each.detach().float().requires_grad_() for each in model.parameters()]
        opt = torch.optim.SGD(masters)
        for batch in range(8):
            model(torch.rand(SIZE, 2048).bfloat16()).sum().backward()
            if batch % 2:
                opt.step()
    """,
    "a hook, and checkpointing that works": """
        from torch.utils.checkpoint import checkpoint
        class Model(nn.Module):
            def __init__(self):
                super().__init__()
                self.blocks = nn.ModuleList(mlp(2048, 1) for _ in range(12))
                self.gradient_checkpointing = True
            def forward(self, x):
                for block in self.blocks:
                    x = checkpoint(block, x, use_reentrant=False)
                return x
        model, seen = Model(), {}
        model.blocks[0].register_forward_hook(lambda _, x, y: seen.update(last=y.detach()))
        for _ in range(5):
            model(torch.rand(SIZE, 2048)).sum().backward()
    """,
    "gradients of gradients": """
        model = mlp(1024, 3)
        opt = torch.optim.SGD(model.parameters())
        for _ in range(5):
            fast, x = dict(model.named_parameters()), torch.rand(SIZE, 1024)
            for inner in range(8):
                loss = torch.func.functional_call(model, fast, x).square().mean()
                slopes = torch.autograd.grad(loss, list(fast.values()), create_graph=True)
                fast = {name: fast[name] - slope for name, slope in zip(fast, slopes)}
            torch.func.functional_call(model, fast, x).sum().backward()
            opt.step()
    """,
    "a single epoch over batches on the GPU": """
        model = mlp(2048, 12)
        batches = [torch.rand(SIZE, 2048) for _ in range(5)]
        for batch in batches:
            model(batch).sum().backward()
    """,
    "a softmax over an image's classes": """
        model = nn.Conv2d(3, 24, 1)
        for _ in range(5):
            model(torch.rand(SIZE // 200, 3, 256, 256)).softmax(1).square().sum().backward()
    """,
    "a retry after except, and outputs that are read later": """
        model = mlp(2048, 8)
        try:
            torch.empty(1 << 40)
        except torch.OutOfMemoryError:
            pass
        for _ in range(5):
            wide = model(torch.rand(SIZE, 2048)).repeat(1, 4)
            wide.sum().backward()
            print(wide.argmax())
            del wide
    """,
}


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_look_alikes_have_no_cause(box, name):
    source = program(LOOK_ALIKES[name])
    _, alive = run(box, source.replace("SIZE", "4000"), 8192, dies=False, output="alive")
    assert verdict_of(alive) is None
    assert causes_in(alive) == set()
    _, dead = run(box, source.replace("SIZE", "16000"), 1536, dies=True)
    verdict = verdict_of(dead)
    assert (verdict["kind"], verdict["cause"]) == ("too_large", None), verdict
    assert ("checkpointing" in verdict["advice"]) == ("checkpoint(" not in source)


@pytest.mark.parametrize(
    ("name", "cause", "line"),
    [
        ("eval_without_no_grad", "graph_without_backward", "scores = net("),
        ("outputs_outlive_their_use", "kept_after_use", "output = model("),
        ("earlier_trial_alive", "earlier_model", "self.factor)"),
        ("attention_math_path", "attention_matrix", "self.attend(h"),
        ("optimizer_temporaries", "optimizer_temporaries", "optim.Adam("),
        ("untrained_weights_get_gradients", "untrained_gradients", "self.base ="),
    ],
)
def test_with_room_enough_the_cause_is_a_note(box, name, cause, line):
    script, report = run(box, (CAUSES / f"{name}.py").read_text(), 16384, dies=False)
    assert verdict_of(report) is None
    (note,) = [each for each in report["findings"] if each["cause"] == cause]
    assert (note["kind"], note["line"]) == ("waste", line_number(script, line))
    assert note["bytes_at_stake"] > device_of(report["processes"][0])["peak_allocated"] / 10
    box.memgauge("report", "out", "--fail-on", "warning")


@pytest.mark.own_start
def test_a_loaders_queue_is_no_leak(box):
    script = CAUSES / "loader_prefetch_pinned.py"
    done = box.run(script, gpu=[])
    (note,) = box.report()["findings"]
    assert (note["kind"], note["severity"], note["cause"]) == ("waste", "note", "prefetch")
    assert note["line"] == line_number(script, "prefetch_factor")
    assert "grows" not in done.stderr


@pytest.mark.own_start
def test_pyplots_figures_are_named(box):
    script = CAUSES / "figures_never_closed.py"
    box.run(script, gpu=[])
    verdict = verdict_of(box.report())
    assert (verdict["kind"], verdict["holder"]) == ("host_leak", "Gcf.figs")
    assert verdict["line"] == line_number(script, "plt.figure(")
    assert "plt.close(fig)" in verdict["advice"]


@pytest.mark.slow
def test_a_trainer_that_collects_logits_is_told_its_own_option(box):
    source = """
        import torch
        from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments
        config = LlamaConfig(hidden_size=64, num_hidden_layers=1, num_attention_heads=1)
        ids = torch.ones(256, dtype=torch.long)
        data = [{"input_ids": ids, "labels": ids}] * 64
        arguments = TrainingArguments("saved", per_device_eval_batch_size=1, report_to="none")
        Trainer(LlamaForCausalLM(config), arguments, compute_metrics=lambda _: {}).evaluate(data)
    """
    verdict = verdict_of(run(box, source, 1024, dies=True)[1])
    assert verdict["cause"] == "logits"
    assert "preprocess_logits_for_metrics" in verdict["advice"]


def test_a_first_forward_pass_that_leaves_holes_is_not_called_fragmented(box):
    body = """
        class Layer(nn.Module):
            def forward(self, x):
                return x.repeat(1, 3)[:, :2048].clone().exp()
        model = nn.Sequential(nn.Linear(2048, 2048), *[Layer() for _ in range(40)])
        model(torch.rand(7000, 2048)).sum().backward()
    """
    _, report = run(box, program(body), 1024, dies=True)
    failure = device_of(report["processes"][0])["last_oom"]
    assert failure["allocated"] + failure["bytes"] < 1024 * MiB
    assert verdict_of(report)["kind"] == "too_large"


@pytest.mark.own_start
def test_memory_that_malloc_keeps_in_a_worker_is_no_cache(box):
    script = box.write("""
        import ctypes, time, torch
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
        class Data(torch.utils.data.Dataset):
            def __len__(self):
                return 60
            def __getitem__(self, index):
                # Each size is too large for the holes before it, which small blocks keep apart.
                size = 30_000 + index * 1_500
                blocks = [ctypes.memset(libc.malloc(size), 1, size) for _ in range(50)]
                for block in blocks:
                    libc.realloc(ctypes.c_void_p(block), 32)
                time.sleep(0.04)
                return torch.ones(4)
        for _ in torch.utils.data.DataLoader(Data(), num_workers=1, multiprocessing_context="fork"):
            pass
    """)
    box.run(script, env={"MALLOC_TOP_PAD_": "0"})
    verdict = verdict_of(box.report())
    assert verdict["kind"] == "worker_growth"
    assert "MALLOC_MMAP_THRESHOLD_" in verdict["advice"]
    assert "cache" not in verdict["advice"]


def test_an_exception_whose_traceback_was_removed_does_no_harm(box):
    script = box.write("""
        import torch
        try:
            raise ValueError
        except ValueError as error:
            saved = error.with_traceback(None)
            torch.empty(2 << 30, dtype=torch.uint8, device="cuda")
    """)
    box.run(script, gpu=["--capacity", "1GiB"], status=1)
    assert box.report()["findings"][0]["kind"] == "too_large"
