"""Bad input, the terminal report, `doctor` and `emulate`."""

import os
import re
from pathlib import Path

import pytest

from harness import MEMGAUGE, TIMEOUT, MiB, device_of, last_json, line_number

pytestmark = pytest.mark.own_start

EXAMPLE = Path(__file__).parents[2] / "examples/tiny_gpt.py"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "missing.py"], "no script named 'missing.py'"),
        (["run", "missing"], "no command named 'missing'"),
        (["run", "notes.txt"], "not a Python script"),
        (["run", "./broken"], "cannot run './broken'"),
        (["run"], "Missing argument"),
        (["report", "missing", "--fail-on", "leak,lek"], "'lek' is not a kind of finding"),
        (["run", "--bogus", "train.py"], "--bogus"),
        (["run", "-o", "notes.txt/out", "train.py"], "not a directory"),
        (["run", "-o", "/proc/memgauge", "train.py"], "cannot create the folder '/proc/memgauge'"),
        (["run", "-o", "/proc", "train.py"], "cannot write in '/proc'"),
        (["emulate", "--capacity", "lots", "train.py"], "'lots' is not a size"),
        (["emulate", "--capacity", "0", "train.py"], "less than one byte"),
        (["emulate", "--capacity", "9T", "train.py"], "at most 1 TiB"),
        (["emulate", "--gpu", "H1000", "train.py"], "not a known GPU"),
        (["emulate", "--count", "0", "train.py"], "--count"),
        (["report", "notes.txt", "--budget", "-3G"], "'-3G' is not a size"),
        (["report", "notes.txt", "--budget", "24"], "has no unit; write 24GiB"),
        (["report", "missing"], "no such file"),
        (["report", "/proc/self/fdinfo"], "holds no recording"),
        (["report", "notes.txt"], "not a memgauge recording"),
        (["report", "train.py"], "is empty"),
        (["report", "weights.pt"], "zip file"),
        (["report", "future.mgr"], "format version 99"),
        (["report", "/dev/zero"], "not a regular file"),
        (["report", "a\nb\x1b[2J\udcff"], "no such file"),
        (["frobnicate"], "No such command"),
    ],
)
def test_bad_input_gets_one_clear_line(box, arguments, cause):
    box.write("")
    box.write("some notes of the user's", "notes.txt")
    box.write("#!/no/such/interpreter", "broken").chmod(0o755)
    (box.folder / "weights.pt").write_bytes(b"PK\x03\x04" + bytes(40))
    (box.folder / "future.mgr").write_bytes(b"\x89MGR\r\n\x1a\n\x63\0\0\0")
    done = box.memgauge(*arguments, status=2)
    (line,) = done.stderr.splitlines()
    assert line.startswith("memgauge: ")
    assert cause in line
    assert line.isprintable()
    assert done.stdout == ""


def test_a_truncated_recording_reports_what_it_holds(box):
    script = box.write("""
        import torch, memgauge
        for step in range(1, 20_001):
            torch.empty(step, dtype=torch.uint8)
            memgauge.step()
    """)
    box.run(script)
    (recording,) = box.folder.glob("out/*.mgr")
    whole = recording.read_bytes()
    recording.write_bytes(whole[: len(whole) * 2 // 3])
    report = box.report(recording)
    process = report["processes"][0]
    assert 5_000 < process["steps"] < 20_000
    assert device_of(process, "cpu")["peak_allocated"] - process["steps"] in (0, 1)
    assert report["outcome"] == "unknown"
    assert box.memgauge("report", recording).stdout.count("is truncated") == 1
    assert "cannot check" in box.memgauge("report", "out", "--budget", "1G", status=2).stderr

    recording.write_bytes(whole[:20])
    assert "truncated before its first chunk" in box.memgauge("report", recording, status=2).stderr


def test_the_example_learns_and_is_explained_in_few_bytes(box):
    done = box.run(EXAMPLE, "--steps", "100", "--batch", "4")
    losses = [float(loss) for loss in re.findall(r"held-out loss (\S+)", done.stdout)]
    assert losses[-1] < 3
    lines = done.stderr.strip().splitlines()
    assert lines[0].startswith("HEALTHY  tiny_gpt.py finished, 100 steps")
    assert len(lines) <= 15
    assert f"tiny_gpt.py:{line_number(EXAMPLE, 'return x + self.mlp(x)')}  return x" in done.stderr
    assert lines[:-1] == box.memgauge("report", "out").stdout.splitlines()

    (recording,) = box.folder.glob("out/*.mgr")
    events = sum(device["events"] for device in box.main_process()["devices"])
    assert recording.stat().st_size <= 6 * events


def test_budget_sets_the_exit_status(box):
    box.run(box.write("import torch; torch.empty(30 << 20, dtype=torch.uint8, device=0)"), gpu=[])
    box.memgauge("report", "out", "--budget", "30MiB")
    done = box.memgauge("report", "out", "--json", "--budget", "29 mb", status=1)
    assert "1.0 MiB over the budget" in done.stderr
    assert done.stdout.startswith("{")


def test_a_closed_pipe_is_not_taken_for_a_tripped_check(box):
    def status_of(*arguments):
        reader, writer = os.pipe()
        os.close(reader)
        with box.start(MEMGAUGE, *arguments, stdout=writer, stderr=writer) as command:
            os.close(writer)
            return command.wait(TIMEOUT)

    assert status_of("run", "-o", "out", box.write("raise SystemExit(3)")) == 3
    assert status_of("report", "out") == 141
    assert status_of("report", "out", "--json") == 141
    assert status_of("export", "out", "--to", "csv", "-o", "-") == 141


def test_a_failed_cpu_allocation_is_shown_with_its_line(box):
    done = box.run(box.write("import torch\ntorch.empty(1 << 50, dtype=torch.uint8)"), status=1)
    assert "Failed    1048576.0 GiB  train.py:2" in done.stderr
    assert box.report()["outcome"] == "failed"


def test_names_stay_text_in_the_terminal(box):
    name = "[bold red]x[/] \x1b[2J\n:smile: \udcff"
    box.run(box.write(f"import memgauge\nwith memgauge.stage({name!r}): pass", "a\x1b[1mb.py"))
    shown = box.memgauge("report", "out").stdout
    assert r"[bold red]x[/] \x1b[2J\n:smile: \udcff" in shown
    assert "\x1b" not in shown


@pytest.mark.every_torch
def test_the_virtual_gpu_runs_attention_convolutions_and_the_profiler(box):
    box.python(
        """
        import torch
        from torch import nn
        from torch.nn.attention import SDPBackend, sdpa_kernel

        query = torch.ones(2, 4, 256, 64, device="cuda", dtype=torch.half, requires_grad=True)
        for name in ("CUDNN_ATTENTION", "FLASH_ATTENTION", "EFFICIENT_ATTENTION", "MATH"):
            for dropout in (0, 0.125):
                with sdpa_kernel(getattr(SDPBackend, name)):
                    nn.functional.scaled_dot_product_attention(
                        query, query, query, dropout_p=dropout, is_causal=True).sum().backward()
        query.prod(), query.erfinv()  # Compiled at run time.
        model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.MaxPool2d(2)).cuda()
        with torch.profiler.profile() as profile:
            model(torch.ones(2, 3, 16, 16, device="cuda")).sum().backward()
        assert "aten::conv2d" in [event.key for event in profile.key_averages()]
        """,
        gpu=[],
    )


def test_doctor_reports_what_works_and_what_does_not(box):
    report = box.memgauge("doctor").stdout
    for subject in ("Python", "Host memory", "CPU tensors", "Phases", "Virtual GPU"):
        assert re.search(f"^ok +{subject} ", report, re.MULTILINE), report
    broken = box.memgauge("doctor", env={"MEMGAUGE_HOOKS": "none"}, status=1).stdout
    assert re.search("^FAULT +CPU tensors", broken, re.MULTILINE)


@pytest.mark.every_torch
def test_the_virtual_gpu_behaves_as_documented(box):
    done = box.python(
        """
        import json, torch
        from torch import nn

        upload = torch.arange(6.0).cuda()
        assert upload[2:4].to("cuda:1").tolist() == [2, 3]
        del upload
        assert torch.zeros(6, device="cuda").tolist() == [0] * 6
        assert torch.ones(3).pin_memory().is_pinned()

        layer = nn.TransformerEncoderLayer(256, 4, batch_first=True).cuda()
        optimizer, scaler = torch.optim.AdamW(layer.parameters()), torch.amp.GradScaler()
        for precision in (torch.float16, torch.bfloat16):
            with torch.autocast("cuda", precision):
                loss = layer(torch.ones(2, 64, 256, device="cuda")).sum()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
        properties = torch.cuda.get_device_properties(1)
        free, total = torch.cuda.mem_get_info(1)
        context = total - free - torch.cuda.memory_reserved(1)
        print(json.dumps([torch.cuda.device_count(), properties.name, properties.major,
                          properties.multi_processor_count, properties.total_memory, context]))
        """,
        gpu=["--gpu", "a100-40", "--count", "3"],
        env={"CUDA_VISIBLE_DEVICES": "2,0"},
    )
    name = "NVIDIA A100-SXM4-40GB (virtual)"
    assert last_json(done) == [2, name, 8, 108, 40_326 * MiB, 550 * MiB]
    assert "discarded when it ends" in done.stderr


def test_ddp_starts_on_virtual_gpus(box):
    script = box.write("""
        import os, torch
        torch.distributed.init_process_group("nccl")
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8).cuda())
        for _ in range(2):
            model(torch.ones(2, 8, device="cuda")).sum().backward()
        os.write(1, b"trained\\n")
        torch.distributed.destroy_process_group()
    """)
    launcher = ["torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    assert box.memgauge("emulate", "--count", 2, *launcher, script).stdout == "trained\n" * 2
