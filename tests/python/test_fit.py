"""`memgauge fit`."""

import json
import os
import signal
from pathlib import Path

import pytest

from harness import MEMGAUGE, PROGRAMS, MiB, caveats_of, device_of, fit, verdict_of, wait_until

CASES = Path(__file__).parent / "cases"
SMALL_LLAMA_BYTES = 2 * (2 * 32000 * 1024 + 4 * (4 * 1024 * 1024 + 3 * 1024 * 2048))

STEPS = """
    import sys, torch, memgauge
    size, steps = int(sys.argv[1]), int(sys.argv[2])
    weights = torch.empty(100 << 20, dtype=torch.uint8, device="cuda")
    for step in range(steps):
        factor = 2 if step == 9 else 1
        torch.empty(size * factor * 10 << 20, dtype=torch.uint8, device="cuda")
        memgauge.step()
"""


def test_a_late_peak_counts_and_the_answer_has_headroom_and_gpus(box):
    report = fit(box, "--gpu", "l40s", "-o", "out", box.write(STEPS), 1000, 12)
    answer, device = report["fit"], device_of(report["processes"][0])
    assert (answer["fits"], answer["complete"], answer["steps"]) == (True, True, 12)
    assert device["peak_allocated"] == 20_100 * MiB
    assert answer["headroom"] == (45_372 - 550) * MiB - device["peak_reserved"]
    assert (answer["gpus"][0], answer["tight_gpus"][0]) == ("RTX-5090", "L4")
    assert device_of(box.main_process()) == device


@pytest.mark.parametrize("devices", ["1", "3,2", "GPU-8f2b1c9e-0a4d-4c61-b7e3-5d9a12c04f77"])
def test_a_script_may_choose_its_own_gpus(box, devices):
    script = box.write(f"""
        import os
        os.environ["CUDA_VISIBLE_DEVICES"] = "{devices}"
        import ctypes, torch
        assert torch.cuda.device_count() == {devices.count(",") + 1}
        torch.empty(4 << 20, dtype=torch.uint8, device="cuda")
        assert ctypes.CDLL("libcuda.so").cuInit(0) == 0  # Ours, and not a real driver.
    """)
    assert device_of(fit(box, script)["processes"][0])["peak_allocated"] == 4 * MiB


@pytest.mark.parametrize(
    "use", ["torch.ones(9, device='cuda:2')", "torch.nn.DataParallel(torch.nn.ReLU(), [0, 2])"]
)
def test_a_script_gets_as_many_gpus_as_it_names(box, use):
    script = box.write(f"""
        import torch
        torch.ones(9).cuda()
        {use}
        assert torch.cuda.device_count() == 3
    """)
    assert fit(box, script)["fit"]["complete"]
    report = fit(box, "--count", 2, script, status=2)
    assert (report["stop"]["reason"], report["stop"]["line"]) == ("missing_gpu", 3)
    assert "it needs --count 3" in report["fit"]["summary"]


def test_a_capacity_that_the_named_card_lacks_gets_a_warning(box):
    done = box.memgauge("fit", "--gpu", "L4", "--capacity", "24GB", box.write(STEPS), 1, 1)
    assert "a real L4 gives PyTorch only 21.6 GiB" in done.stderr


def test_a_job_that_does_not_fit_is_told_what_it_needs(box):
    done = box.memgauge("fit", "--gpu", "Tesla T4", box.write(STEPS), 1000, 12, status=1)
    assert "DOES NOT FIT  on T4: it runs out of memory after 9 steps" in done.stdout
    assert "of which 19.6 GiB is tensors" in done.stdout
    assert "BATCH SPIKE" in done.stdout
    _, full_size = done.stdout.split("unlimited memory, it peaks at 19.6 GiB allocated, 29.4 GiB")
    assert "19.5 GiB  train.py:6" in full_size


@pytest.mark.parametrize(("limit", "reason"), [("--steps=5", "steps"), ("--seconds=15", "seconds")])
@pytest.mark.own_start
def test_a_run_that_is_cut_fits_only_so_far(box, limit, reason):
    script = box.write("""
        import os, subprocess, time, torch, memgauge
        print(subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
        while True:
            torch.ones(9, device="cuda")
            memgauge.step()
            time.sleep(0.01)
    """)
    done = box.memgauge("fit", "--json", limit, script)
    report = json.loads(done.stdout)
    assert (report["fit"]["fits"], report["fit"]["complete"]) == (True, False)
    assert report["stop"]["reason"] == reason
    assert reason == "seconds" or report["fit"]["steps"] == 5
    assert not os.path.exists(f"/proc/{int(done.stderr)}")


@pytest.mark.own_start
def test_an_interrupted_fit_leaves_nothing_behind(box):
    (scratch := box.folder / "tmp").mkdir()
    script = box.write("import os, time\nprint(os.getpid(), flush=True)\ntime.sleep(600)")
    with box.start(MEMGAUGE, "fit", script, env={"TMPDIR": str(scratch)}) as process:
        program = int(process.stdout.readline())
        process.send_signal(signal.SIGTERM)
        assert process.wait() == -signal.SIGTERM
    wait_until(lambda: not os.path.exists(f"/proc/{program}"))
    assert not list(scratch.iterdir())


def test_search_finds_the_edge_even_if_short_trials_miss_the_peak(box):
    done = box.memgauge(
        "fit", "--json", "--capacity", "200MiB", "--search", "1..12", box.write(STEPS), "{}", 12
    )
    report = json.loads(done.stdout)
    assert (report["fit"]["largest"], report["fit"]["complete"]) == (5, True)
    assert device_of(report["processes"][0])["peak_allocated"] == 200 * MiB
    assert "10, 3-step trial: fits" in done.stderr
    assert "6, full trial: does not fit" in done.stderr


@pytest.mark.own_start
def test_a_search_that_is_cut_short_says_how_far_it_got(box):
    script = box.write("""
        import os, signal, sys, time, torch, memgauge
        torch.empty(1, device="cuda")
        if sys.argv[1] == "2":
            os.kill(os.getppid(), signal.SIGTERM)
            time.sleep(600)
        while True:
            memgauge.step()
            time.sleep(0.01)
    """)
    done = box.memgauge("fit", "--steps=2", "--search=1..1", script, "{}")
    assert "1, 2-step trial: fits\n" in done.stderr
    assert "1, for as long as the trials ran" in done.stdout
    done = box.memgauge("fit", "--search=1..2", script, "{}", status=-signal.SIGTERM)
    assert "2, 3-step trial: stopped; the largest to pass a trial is 1\n" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("train.py --gpu L4", "put it first: memgauge fit --gpu L4 CMD"),
        ("train.py --gpu=a100-40 x", "put it first: memgauge fit --gpu=a100-40 CMD"),
        ("train.py --gpu nvidia-l4", "put it first: memgauge fit --gpu nvidia-l4 CMD"),
        ("train.py --gpu A100", "put it first: memgauge fit --gpu A100 CMD"),
        ("--gpu A100 train.py", "name it in full: A100-40, A100-80"),
        ("train.py {} --search 1..9", "put it first: memgauge fit --search 1..9 CMD"),
        ("--search 9 train.py", "'9' is not a range"),
        ("--search train.py --batch {}", "--search needs a value before the script 'train.py'"),
        ("--gpu train.py", "--gpu needs a value before the script 'train.py'"),
        ("train.py --gpu 0 --search beam", "its own: --gpu 0 --search beam"),
        ("--gpu L4 train.py --gpu L4", "its own: --gpu L4"),
    ],
)
def test_our_options_after_the_script_are_not_lost(box, arguments, said):
    box.write("import sys; sys.exit('its own: ' + ' '.join(sys.argv[1:]))")
    assert said in box.memgauge("fit", *arguments.split(), status=2).stderr


@pytest.mark.parametrize(
    ("case", "capacity", "verdict"),
    [("01", 1024, "batch_spike"), ("02", 2048, "leak"), ("08", 2048, "leak")],
)
def test_cases(box, case, capacity, verdict):
    fits = case == "02"
    report = fit(
        box, "--capacity", f"{capacity}MiB", CASES / f"case{case}.py", status=int(not fits)
    )
    assert (report["fit"]["fits"], verdict_of(report)["kind"]) == (fits, verdict)
    assert ("it leaks" in report["fit"]["summary"]) == fits
    assert report["fit"]["caveats"] == []


def test_a_frameworks_early_stopping_does_not_cut_the_run(box):
    script = box.write("""
        import torch, transformers as hf
        rows = [{"input_ids": row, "labels": row} for row in torch.randint(99, (8, 8))]
        arguments = hf.TrainingArguments("run", max_steps=6, eval_strategy="steps", eval_steps=1,
            save_steps=1, save_total_limit=1, load_best_model_at_end=True, report_to=[])
        model = hf.GPT2LMHeadModel(hf.GPT2Config(n_layer=1, n_embd=24, vocab_size=99))
        hf.Trainer(model, arguments, train_dataset=rows, eval_dataset=rows,
                   callbacks=[hf.EarlyStoppingCallback()]).train()
    """)
    assert fit(box, script)["fit"]["steps"] == 6


@pytest.mark.parametrize(
    ("body", "reason", "words"),
    [
        ("while (x @ x).sum().item() < 1e9:\n    x = x + 1", "loop", "a loop runs until"),
        ("while not (done := (x @ x).max() > 1e9):\n    x = x + 1", "loop", "a loop runs until"),
        # The virtual GPU does not even define this call.
        (
            "import os; os.environ['TORCH_CUDNN_V8_API_DISABLED'] = '1'; "
            "torch.conv1d(x[None], x[:, :, None])",
            "missing_call",
            "needs cudnnSetConvolutionGroupCount, which the virtual GPU does not support",
        ),
    ],
)
def test_what_cannot_be_answered_is_stopped_and_named(box, body, reason, words):
    report = fit(box, box.write(f"import torch\nx = torch.ones(9, 9).cuda() * 2\n{body}"), status=2)
    assert (report["stop"]["reason"], report["stop"]["line"]) == (reason, 3)
    assert report["fit"]["fits"] is None
    assert words in report["fit"]["summary"]


@pytest.mark.parametrize(
    ("source", "words"),
    [("raise KeyError", "failed with KeyError"), ("pass", "never used the GPU")],
)
def test_no_answer(box, source, words):
    assert words in box.memgauge("fit", box.write(source), status=2).stdout


@pytest.mark.own_start
def test_a_pytorch_without_cuda_is_told_what_to_install(box):
    box.write("", "cpu_only/torch/__init__.py")
    done = box.memgauge("fit", box.write("pass"), env={"PYTHONPATH": "cpu_only"}, status=2)
    assert "not a CUDA build" in done.stderr
    assert "pip install" in done.stderr


@pytest.mark.every_torch
def test_every_kind_of_layer_runs(box):
    script = box.write("""
        import warnings, torch
        from torch import nn
        from torch.nn.attention import SDPBackend, sdpa_kernel
        warnings.filterwarnings("error", message=".*contiguous chunk.*")
        torch.set_default_device("cuda")
        for network in (
            nn.LSTM(32, 64, 2, dropout=0.1, bidirectional=True), nn.LSTM(32, 64, proj_size=8),
            nn.GRU(32, 64, 3, bias=False).half(), nn.RNN(32, 64, batch_first=True).double(),
        ):
            network.cuda()
            weights = list(network.parameters())
            assert len({weight.untyped_storage().data_ptr() for weight in weights}) == 1
            network(torch.ones(20, 4, 32, dtype=weights[0].dtype))[0].sum().backward()
        images = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ConvTranspose2d(8, 3, 3))
        images(torch.ones(2, 3, 16, 16)).sum().backward()
        q = torch.ones(2, 4, 128, 64, dtype=torch.half, requires_grad=True)
        for name in ("FLASH_ATTENTION", "EFFICIENT_ATTENTION", "CUDNN_ATTENTION", "MATH"):
            with sdpa_kernel(getattr(SDPBackend, name)):
                nn.functional.scaled_dot_product_attention(q, q, q).sum().backward()
        for kind in (torch.half, torch.bfloat16, torch.float, torch.double, torch.cfloat):
            a = torch.ones(3, 32, 32, dtype=kind)
            a @ a, a[0] @ a[0], a[0] @ a[0, 0], a[0, 0] @ a[0, 0], torch.addmm(a[0, 0], a[0], a[0])
        torch._int_mm(*[torch.ones(32, 32, dtype=torch.int8)] * 2)
        small, one = torch.ones(32, 32).to(torch.float8_e4m3fn), torch.ones(())
        torch._scaled_mm(small, small.t(), one, one, out_dtype=torch.bfloat16)
    """)
    assert caveats_of(fit(box, script)) == {("cudnn", None), ("cudnn_rnn", None)}


@pytest.mark.parametrize(
    ("model", "parameters"),
    [
        ("llama_7b", 6_738_415_616 * 2),
        ("resnet_50", 25_557_032 * 4),
        ("lora", 6_738_415_616 * 2 + 4_194_304 * 4),
    ],
)
def test_well_known_models(box, model, parameters):
    report = fit(box, "--seconds", 300, PROGRAMS / "large_models.py", model)
    process = report["processes"][0]
    assert (report["fit"]["complete"], process["steps"], verdict_of(report)) == (True, 3, None)
    found = device_of(process)["at_peak"]["categories"]["parameters"]
    assert found == pytest.approx(parameters, abs=4 * MiB)  # Blocks are rounded up.
    assert process["peak_rss"] < 2048 * MiB


@pytest.mark.own_start
def test_a_compiled_model_keeps_its_caches_to_itself(box):
    report = fit(box, "--seconds", 500, PROGRAMS / "large_models.py", "compiled_gpt")
    assert (report["fit"]["complete"], report["fit"]["steps"]) == (True, 3)
    assert not list(box.folder.iterdir())


@pytest.mark.parametrize(
    ("launcher", "way", "share"),
    [
        (["torchrun", "--standalone", "--nproc_per_node", 8], "ddp", 1),
        (["--world-size", 8], "fsdp", 8),
        (["--world-size", 8], "fsdp_1", 8),
    ],
    ids=["ddp", "fsdp", "fsdp_1"],
)
def test_rank_zero_of_eight(box, launcher, way, share):
    report = fit(box, "--seconds", 300, *launcher, PROGRAMS / "large_models.py", way)
    (process,) = report["processes"]
    assert (report["fit"]["complete"], process["rank"], process["steps"]) == (True, 0, 3)
    state = device_of(process)["at_peak"]["categories"]["optimizer"]
    assert state == pytest.approx(2 * SMALL_LLAMA_BYTES / share, rel=0.1)
    assert ("nccl", None) in caveats_of(report)


@pytest.mark.own_start
def test_a_search_imports_once_and_each_trial_starts_from_the_same_files(box):
    script = box.write("""
        import os, sys, torch, memgauge
        os.mkdir("before")
        assert torch.cuda.is_available() and "--help" not in sys.argv and sys.argv[0]
        with open(os.environ["IMPORTS"], "a") as imports:
            print("imported", file=imports)
        size = int(sys.argv[-1].removeprefix("--size="))
        import networkx
        os.mkdir("before/after")
        torch.empty(size * 10 << 20, dtype=torch.uint8, device="cuda")
    """)
    imports = Path("/dev/shm", f"memgauge-test-{os.getpid()}")  # A dry run's writes there last.
    try:
        command = ("--capacity=200MiB", "--search=1..99", script, "--size={}")
        report = fit(box, *command, env={"IMPORTS": str(imports)})
        assert imports.read_text() == "imported\n"
    finally:
        imports.unlink(missing_ok=True)
    (process,) = report["processes"]
    assert (report["fit"]["largest"], device_of(process)["peak_allocated"]) == (20, 200 * MiB)


@pytest.mark.own_start
def test_a_search_stops_forking_if_the_value_does_not_reach_the_program(box):
    script = box.write("""
        import sys
        size = int(open("/proc/self/cmdline").read().split("\\0")[-2])
        import torch
        print(sys.argv)
        torch.empty(size * 10 << 20, dtype=torch.uint8, device="cuda")
    """)
    assert fit(box, "--capacity=10MiB", "--search=1..2", script, "{}")["fit"]["largest"] == 1


def test_tritons_autotuner_compiles_one_kernel(box):
    script = box.write("""
        import torch, triton, triton.language as tl
        tried = []
        note = lambda arguments: tried.append(arguments["N"])
        configs = [triton.Config({"N": 2**n}, pre_hook=note) for n in range(4, 9)]
        @triton.autotune(configs, key=[])
        @triton.jit
        def fill(x, N: tl.constexpr):
            tl.static_assert(N > 16)
            tl.store(x + tl.arange(0, N), 1.0)
        fill[(1,)](torch.empty(256, device="cuda"))
        assert tried == [16, 32, 32], tried
    """)
    assert fit(box, script)["fit"]["complete"]
