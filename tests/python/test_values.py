"""The operator layer: known values, invented ones, and what they steer."""

import json
import sys
from pathlib import Path

import pytest

from harness import PROGRAMS, MiB, caveats_of, device_of, fit, last_json

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
VALUES = ["--values"]
IMPORTS = """
        import torch
        from memgauge_startup.dry_run.operators import layer
        x = torch.randn(64, 64, device="cuda")"""


def value_caveats(report):
    return {each for each in caveats_of(report) if each[0] not in ("cudnn", "nccl")}


@pytest.mark.every_torch
def test_random_programs_read_what_the_cpu_does(box):
    box.memgauge("emulate", "--values", "--count", 2, PROGRAMS / "random_values.py", 120)


@pytest.mark.every_torch
def test_draws_repeat_with_their_seed_and_leave_the_cpus_alone(box):
    script = f"""{IMPORTS}
        def draws():
            torch.manual_seed(7)
            made = [torch.rand(999, device="cuda"), torch.rand(999, device="cuda"),
                    torch.randperm(999, device="cuda"), torch.dropout(x * 0 + 1, 0.5, True)]
            assert all(map(layer.is_known, made))
            return [each.tolist() for each in made]

        first, second, order, kept = draws()
        after = torch.rand(3)
        assert draws() == [first, second, order, kept] and first != second
        assert 0.45 < sum(first) / 999 < 0.55 and sorted(order) == list(range(999))
        assert set(sum(kept, [])) == {{0, 2}}
        torch.manual_seed(7)
        assert torch.equal(torch.rand(3), after)
    """
    box.python(script, gpu=VALUES)


@pytest.mark.every_torch
def test_known_values_survive_threads_files_and_long_chains(box):
    script = f"""{IMPORTS}
        import copy, io, threading
        counter = torch.zeros(2, device="cuda")
        def count(place):
            for _ in range(600):
                counter[place] += 1
                own = torch.full((3,), place, device="cuda").sum()
                assert own.item() == 3 * place
        threads = [threading.Thread(target=count, args=[place]) for place in (0, 1)]
        for thread in threads:
            thread.start()
            thread.join()
        torch.save(counter, file := io.BytesIO())
        loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
        assert copy.deepcopy(loaded).tolist() == [600, 600] and layer.is_known(loaded)
        with torch.inference_mode():
            (places,) = torch.where(torch.arange(4).to("cuda") > 1)
            assert places.reshape(2, 1).tolist() == [[2], [3]]
        assert str(counter) == "tensor([600., 600.], device='cuda:0')"
        sparse = torch.eye(3, device="cuda").to_sparse()
        assert sparse.indices().tolist() == [[0, 1, 2]] * 2 and sparse.cpu().sum() == 3
        torch._foreach_copy_(staged := [torch.zeros(2)], [counter])
        assert staged[0].tolist() == [600, 600]
        assert torch.arange(8, device="cuda").histc(2).tolist() == [4, 4]
        normalise = torch.nn.functional.rms_norm
        assert torch.allclose(normalise(x, [64]).cpu(), normalise(x.cpu(), [64]))
        huge = torch.ones(1 << 30, device="cuda") * 2
        assert huge[5:7].tolist() == [2, 2] and (huge > 1).all().item() and layer.is_known(huge)
    """
    box.python(script, gpu=VALUES)


@pytest.mark.every_torch
def test_invented_values_are_plausible_at_any_size(box):
    script = f"""{IMPORTS}
        for rows, columns in ((64, 64), (4096, 8), (512, 50_000)):
            scores = torch.ones(rows, 64, device="cuda") @ torch.ones(64, columns, device="cuda")
            assert not layer.is_known(scores)
            sums = scores.softmax(1)[:9].cpu().sum(1)
            assert torch.allclose(sums, torch.ones(9), atol=1e-3), sums
            for result in (scores.sigmoid(), scores.exp().clamp(max=1), scores.half().tanh() ** 2):
                low, high = result[-1].cpu().aminmax()
                assert 0 <= low < high <= 1
            assert scores.log()[:9].cpu().isfinite().all()
            assert scores.norm().item() > 0 and scores.var().item() > 0
            best = scores.topk(2).indices.cpu()
            assert 0 <= best.min() and best.max() < columns and (best[:, 0] != best[:, 1]).all()
            assert rows < 4096 or best.unique().tolist() == list(range(columns))
            assert torch.equal(scores[0].cpu(), scores[0].cpu())

        hidden = (x @ x).masked_fill(torch.ones_like(x).triu(1) > 0, -torch.inf)
        targets = torch.tensor([0.0, torch.nan]).cuda().repeat(32)
        assert (hidden.isinf().sum(), (x @ x - targets).isnan().sum()) == (63 * 32, 64 * 32)
        assert layer.is_known(hidden.softmax(1).isnan())
        assert (torch.arange(10**7, device="cuda").float() > 5e6).sum() / 5e6 > 0.9

        weight = torch.nn.Parameter(x)
        scaler, optimizer = torch.amp.GradScaler(growth_interval=2), torch.optim.Adam([weight])
        for _ in range(4):
            scaler.scale((weight @ weight).sum()).backward()
            scaler.step(optimizer)
            scaler.update()
        assert optimizer.state[weight]["step"] == 4 and scaler.get_scale() == 4 * 65536
    """
    box.python(script, gpu=VALUES)


@pytest.mark.every_torch
@pytest.mark.own_start
def test_what_is_written_out_of_sight_is_invented(box):
    script = f"""{IMPORTS}
        import triton, triton.language as tl

        @triton.jit
        def count(source, target):
            tl.atomic_add(target, tl.load(source))

        source, target = torch.tensor([5.0], device="cuda"), torch.zeros(1, device="cuda")
        count[(1,)](source, target)
        assert not layer.is_known(target) and target.item() != 0 and source.item() == 5

        @torch.library.custom_op("tests::twice", mutates_args=())
        def twice(x: torch.Tensor) -> torch.Tensor:
            return x * 2

        assert torch.equal(twice(x).cpu(), x.cpu() * 2)

        graph, position = torch.cuda.CUDAGraph(), torch.zeros(1, device="cuda")
        with torch.cuda.graph(graph):
            position += 1
        position.fill_(3)
        graph.replay()
        assert not layer.is_known(position) and layer.is_known(x)

        distributed = torch.distributed
        distributed.init_process_group("nccl", store=distributed.HashStore(), rank=0, world_size=4)
        summed, sent = torch.ones(2, device="cuda"), torch.ones(2, device="cuda")
        gathered = torch.empty(4, 2, device="cuda")
        distributed.all_reduce(summed)
        distributed.broadcast(sent, 0)
        distributed.all_gather_into_tensor(gathered, sent)
        assert [layer.is_known(each) for each in (summed, sent, gathered)] == [False, True, False]
        assert gathered.tolist() == [[1, 1]] * 4
    """
    box.python(script, gpu=VALUES)


@pytest.mark.every_torch
@pytest.mark.parametrize("values", ["invented", "known"])
def test_caveats_are_what_invented_values_have_steered(box, values):
    script = PROGRAMS / "steering.py"
    lines = enumerate(script.read_text().splitlines(), 1)
    marked = {(line.split("  # ")[1], number) for number, line in lines if "  # " in line}
    assert caveats_of(fit(box, script, values)) == (marked if values == "invented" else set())


@pytest.mark.skipif(sys.version_info < (3, 11), reason="its code has no table of handlers")
def test_an_error_that_the_program_catches_is_a_branch(box):
    script = box.write("""
        import torch
        x = torch.ones(9, 9, device="cuda")
        def fast_way():
            if (x @ x > 0).any():
                raise ValueError
        try:
            with torch.no_grad():
                fast_way()
        except ValueError:
            pass
    """)
    assert caveats_of(fit(box, script)) == {("control_flow", 4)}


def test_data_parallels_replicas_get_the_models_buffers(box):
    script = f"""{IMPORTS}
        model = torch.nn.Module()
        model.register_buffer("size", torch.tensor([3], device="cuda"))
        for replica in torch.nn.parallel.replicate(model, [0, 1]):
            assert replica.size.item() == 3 and layer.is_known(replica.size)
    """
    box.python(script, gpu=[*VALUES, "--count", 2])


def test_under_a_debugger_each_invented_integer_is_a_caveat(box):
    script = box.write("""
        import sys, torch
        x = torch.ones(9, 9, device="cuda")
        sys.settrace(debugger := lambda *_: None)
        print((x @ x).sum().item(), x.argmax().item())
        print((x @ x).argmax().item())
        assert sys.gettrace() is debugger
    """)
    assert caveats_of(fit(box, script)) == {("control_flow", 5)}


def test_sync_batch_norms_count_of_samples_is_no_caveat(box):
    script = box.write("""
        import torch
        torch.distributed.init_process_group("nccl")
        torch.nn.SyncBatchNorm(8).cuda()(torch.randn(32, 8).cuda())
    """)
    assert caveats_of(fit(box, "--world-size", 4, script)) == {("nccl", None)}


def test_a_known_length_sets_the_peak_and_twins_are_not_counted(box):
    script = box.write("""
        import torch
        lengths = torch.arange(1 << 22, device="cuda") % 2049
        x = torch.empty(1, 4096, device="cuda")[:, : lengths.max().item()]
        del lengths
        torch.empty(1024, *x.shape[1:], 512, device="cuda")
    """)
    report = fit(box, script)
    (process,) = report["processes"]
    assert device_of(process)["peak_allocated"] == pytest.approx(4096 * MiB, abs=MiB)
    assert all(
        each["peak_allocated"] < MiB for each in process["devices"] if each["device"] == "cpu"
    )
    assert report["fit"]["caveats"] == []


@pytest.mark.parametrize("budget", ["1GiB", "16MiB"])
def test_past_the_budget_values_are_invented_and_the_report_says_so(box, budget):
    script = box.write("""
        import torch
        edges = torch.randint(100, (2, 2_000_000))
        expected = int((edges[0] != edges[1]).sum())
        edges = edges.cuda()
        print(edges[:, edges[0] != edges[1]].shape[1] / expected, edges.max().item())
    """)
    done = box.memgauge("fit", "--json", script, env={"MEMGAUGE_VALUE_BUDGET": budget})
    share, highest = map(float, done.stderr.split())
    is_kept = budget == "1GiB"
    assert (share, highest) == (1 if is_kept else pytest.approx(1, abs=0.02), 99)
    expected = set() if is_kept else {("shape", 5), ("value_budget", None)}
    assert caveats_of(json.loads(done.stdout)) == expected


def test_a_large_checkpoint_is_mostly_zeros_which_take_no_room(box):
    script = f"""{IMPORTS}
        weights = [torch.randn(1 << 18, device="cuda") for _ in range(9)]
        assert [bool(each.cpu().any()) for each in weights] == [True] * 4 + [False] * 5
        x @ x
        assert weights[-1].cpu().any()
    """
    box.python(script, gpu=VALUES, env={"MEMGAUGE_VALUE_BUDGET": "16MiB"})


def test_the_values_that_are_kept_are_no_leak_of_host_memory(box):
    script = box.write("""
        import time, torch, memgauge
        frame, sums = torch.rand(1 << 18), []
        for step in range(200):
            sums.append(frame.cuda().sum())  # Until it is read, it keeps the upload.
            memgauge.step()
            time.sleep(0.01)
    """)
    assert fit(box, script)["findings"] == []


@pytest.mark.own_start
def test_a_pytorch_that_cannot_give_values_gets_no_answer(box):
    box.expect("the program goes on")
    script = box.write("""
        import sys
        sys.modules["memgauge_startup.dry_run.operators"] = None  # Its import now fails.
        import torch
        torch.ones(9, device="cuda")
    """)
    assert "to give tensors values" in fit(box, script, status=2)["fit"]["summary"]


def test_a_budget_that_is_no_size_is_refused(box):
    done = box.memgauge("fit", box.write("pass"), env={"MEMGAUGE_VALUE_BUDGET": "lots"}, status=2)
    assert "MEMGAUGE_VALUE_BUDGET" in done.stderr
    assert "lots" in done.stderr


@pytest.mark.parametrize(
    ("forward", "caveats", "words"),
    [
        ("second(hidden[hidden[:, 0] > 1e6])", {("empty", 7)}, "a tensor came out empty"),
        ("second(hidden[: int(hidden.max() > 1e6)])", {("empty", 7)}, "a tensor came out empty"),
        (
            "second(hidden) if hidden.mean() > 1e6 else hidden",
            {("control_flow", 7), ("no_gradient", None)},
            "part of the model did not run or got no gradient",
        ),
        ("hidden", set(), "to spare"),
    ],
)
def test_a_model_that_invented_values_have_cut_short_does_not_just_fit(
    box, forward, caveats, words
):
    script = box.write(f"""
        import torch
        first, second = model = torch.nn.ModuleList([torch.nn.Linear(64, 64) for _ in "12"]).cuda()
        optimizer = torch.optim.Adam(model.parameters())
        for _ in range(2):
            optimizer.zero_grad()
            hidden = first(torch.randn(99, 64, device="cuda"))
            out = {forward}
            out.sum().backward()
            optimizer.step()
    """)
    report = fit(box, script, status=2 if caveats else 0)
    assert caveats_of(report) == caveats
    assert words in report["fit"]["summary"]


@pytest.mark.parametrize(
    ("failure", "is_blamed"),
    [
        ("print(loss.item()); {}['missing']", False),
        ("[1, 2][x.numel()]", False),
        ("[1, 2][int(loss * 0) + 5]", True),
        ("assert loss.item() > 1e9", True),
        ("x[x @ x > 0].view(7, 7, 7)", True),
    ],
)
def test_invented_values_are_blamed_only_for_failures_that_they_led_to(box, failure, is_blamed):
    source = f"import torch\nx = torch.ones(9, 9).cuda()\nloss = (x @ x).sum()\n{failure}"
    report = fit(box, box.write(source), status=2)
    assert ("invented" in report["fit"]["summary"]) == is_blamed
    assert (("exception", 4) in caveats_of(report)) == is_blamed


def test_loops_that_do_end_are_not_stopped(box):
    script = box.write("""
        import torch
        x = torch.ones(9, 9, device="cuda")
        count, scores = x.new_zeros(()), x @ x
        while count < 1100:
            count += 1
        for _ in range(1100):
            if scores.max() > 1e9:
                break
        def goes_on(is_done):
            return False if is_done else steps < 1100
        steps = 0
        while goes_on(bool(scores.max() > 1e9)):
            steps += 1
        def has_more():
            return steps < 1100 and scores.max().item() < 1e9
        steps = 0
        while has_more():
            steps += 1
        steps = 0
        while scores.max() < 1e9 and steps < 1100:
            steps += 1
    """)
    assert fit(box, script)["fit"]["complete"]


def test_transformers_generates_to_full_length_and_trains_without_caveats(box):
    script = box.write("""
        import torch, transformers as hf
        sizes = dict(hidden_size=64, intermediate_size=64, num_hidden_layers=2, vocab_size=99,
                     num_attention_heads=2, num_key_value_heads=2)
        model = hf.LlamaForCausalLM(hf.LlamaConfig(**sizes)).cuda()
        tokens = torch.randint(3, 99, (4, 8)).cuda()
        optimizer = torch.optim.AdamW(model.parameters())
        for options in ({}, {"attention_mask": torch.ones_like(tokens), "use_cache": False}):
            (loss := model(tokens, labels=tokens, **options).loss).backward()
            optimizer.step()
            print(loss.item())
        for way in ({}, {"do_sample": True, "top_p": 0.9}, {"num_beams": 4}):
            made = model.generate(tokens[:1], max_new_tokens=60, **way)
            assert made.shape == (1, 68), (way, made)

        config = hf.MixtralConfig(**sizes, experts_implementation="eager")
        model = hf.MixtralForCausalLM(config).cuda().train()
        model.gradient_checkpointing_enable({"use_reentrant": False})
        tokens, used = torch.randint(99, (2, 64)).cuda(), []
        router = model.model.layers[0].mlp.gate
        router.register_forward_hook(lambda _, inputs, outputs: used.append(outputs[-1]))
        model(tokens, labels=tokens).loss.backward()
        assert all(each.grad is not None for each in model.parameters())
        assert set(used[0].cpu().flatten().tolist()) == set(range(8))
    """)
    lines = {line for _, line in value_caveats(fit(box, script))}
    assert lines == {12, 21}


def test_graphs_boxes_and_schedulers_keep_their_sizes(box):
    script = box.write("""
        import torch
        if not hasattr(torch.jit, "script"):
            torch.jit.script = lambda function: function  # PyG needs it at import.
        from diffusers import EulerDiscreteScheduler
        from torch_geometric.nn.conv.gcn_conv import gcn_norm
        from torchvision.ops import nms

        edges = torch.randint(50, (2, 4000))
        for expected, found in zip(gcn_norm(edges, None, 50), gcn_norm(edges.cuda(), None, 50)):
            assert torch.allclose(found.cpu(), expected)

        scheduler = EulerDiscreteScheduler()
        scheduler.set_timesteps(20, device="cuda")
        image = torch.randn(16, 16, device="cuda")
        for timestep in scheduler.timesteps:
            noise = scheduler.scale_model_input(image, timestep) @ image
            image = scheduler.step(noise, timestep, image).prev_sample
        assert scheduler.step_index == 20

        boxes = torch.rand(300, 4, device="cuda")
        assert len(nms(boxes, boxes[:, 0], 0.5)) == 300
    """)
    assert value_caveats(fit(box, script)) == {("shape", 21)}


@pytest.mark.every_torch
def test_the_layer_changes_no_allocation(box):
    script = box.write("""
        import json, torch
        from torch import nn
        from torch.testing._internal.two_tensor import TwoTensor
        from torch.utils.checkpoint import checkpoint

        class Tagged(torch.Tensor):
            pass

        with torch.device("cuda"):
            embedding = nn.Embedding(99, 64)
            layer = nn.TransformerEncoderLayer(64, 4, batch_first=True)
            tokens = torch.randint(99, (8, 32))
        optimizer = torch.optim.AdamW([*embedding.parameters(), *layer.parameters()])
        graphs = []
        compiled = torch.compile(layer, backend=lambda graph, _: graphs.append(graph) or graph)
        for reentrant in (True, False):
            with torch.autocast("cuda"):
                hidden = checkpoint(layer, embedding(tokens), use_reentrant=reentrant)
                hidden = compiled(hidden.index_select(1, tokens[0] % 32) + hidden)
            hidden.gather(2, tokens[..., None] % 64).as_subclass(Tagged).sum().backward()
            optimizer.step()
        assert type(Tagged([1.0]).cuda() + 1) is Tagged
        pair = TwoTensor(tokens, tokens + 1).float().cumsum(0)
        torch.cond(torch.tensor(True), torch.sin, torch.cos, [pair.a])
        with torch.inference_mode():
            layer.eval()(embedding(tokens))
        stats = torch.cuda.memory_stats()
        names = ("allocation.all.allocated", "allocated_bytes.all.peak", "reserved_bytes.all.peak")
        print(json.dumps([len(graphs), *[stats[name] for name in names]]))
    """)
    plain, with_values = (last_json(box.memgauge("emulate", *on, script)) for on in ([], VALUES))
    assert with_values == plain
    assert plain[0] > 0


@pytest.mark.slow
@pytest.mark.own_start
def test_no_operator_gives_a_wrong_value_as_known(box):
    script = BENCHMARKS / "operator_agreement.py"
    # Many of the others compile a kernel, which takes minutes in all.
    names = (
        "index|scatter|gather|masked_[sf]|unique|nonzero|sort|arg|max|min|cum|pool|pad|_like|new_"
    )
    outcomes = last_json(box.memgauge("emulate", "--values", sys.executable, script, 4, names))
    assert (outcomes["wrong"], outcomes["other_shape"], outcomes["invented"]) == ([], [], [])
    assert len(outcomes["agrees"]) > 100
