"""memgauge against PyTorch's own counters, on PyTorch's CUDA build and the virtual GPU."""

import sys
from importlib.metadata import version

import pytest

from harness import PROGRAMS, MiB, device_of, emulated, last_json, stages_of

FIGURES = ("allocated", "reserved", "peak_allocated", "peak_reserved")
ORACLE = {"PYTHONPATH": str(PROGRAMS)}


def pick(figures, names):
    return {name: figures[name] for name in names}


def random_program(box, seed, env):
    gpus = emulated("--capacity", "1G", "--count", "2")
    done = box.execute(*gpus, PROGRAMS / "random_allocations.py", seed, env=env)
    process = box.main_process()
    return [(device_of(process, f"cuda:{i}"), each) for i, each in enumerate(last_json(done))]


@pytest.mark.every_torch
@pytest.mark.parametrize(
    ("seed", "settings", "event_lag"),
    [
        (1, "", 0),
        (2, "", 5),
        (3, "expandable_segments:True", 0),
        (4, "expandable_segments:True", 5),
        (5, "max_split_size_mb:32,roundup_power2_divisions:4", 2),
    ],
)
def test_random_programs_match_to_the_byte(box, seed, settings, event_lag):
    env = {"PYTORCH_CUDA_ALLOC_CONF": settings, "MEMGAUGE_VIRTUAL_EVENT_LAG": str(event_lag)}
    for recorded, expected in random_program(box, seed, env):
        assert expected["events"] > 3000  # Of 9,000 turns on two GPUs, over half allocate.
        assert expected["ooms"] > 0
        assert expected["retries"] > 0
        assert pick(recorded, expected) == expected
        assert recorded["source"] == "hooks"
        assert recorded["allocator_settings"] == settings
        assert recorded["cache_releases"] > 0
        assert (
            sum(line["bytes"] for line in recorded["at_peak"]["lines"])
            == expected["peak_allocated"]
        )


@pytest.mark.every_torch
@pytest.mark.parametrize(
    ("env", "source"),
    [
        ({"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}, "hooks"),
        ({"MEMGAUGE_HOOKS": "basic"}, "hooks"),
    ],
    ids=["cudaMallocAsync", "basic hooks"],
)
def test_totals_are_right_without_the_tracer(box, env, source):
    for recorded, expected in random_program(box, 6, env):
        assert pick(recorded, FIGURES) == pick(expected, FIGURES)
        assert recorded["source"] == source
        assert "requests" in recorded["estimates"]


@pytest.mark.parametrize("options", [(), ("autocast", "checkpointing")], ids=["fp32", "autocast"])
@pytest.mark.own_start
def test_gpt2_matches_live_and_recorded_and_is_undisturbed(box, options):
    alone = last_json(box.execute(*emulated(), PROGRAMS / "gpt2.py", *options))
    watched = last_json(box.run(PROGRAMS / "gpt2.py", "live", *options, gpu=[]))
    assert watched == alone
    process = box.main_process()
    device = device_of(process)
    assert pick(device, alone) == alone
    assert (device["source"], process["steps"]) == ("hooks", 4)
    assert {line["file"] for line in device["at_peak"]["lines"]} == {str(PROGRAMS / "gpt2.py")}
    phases = {name: stage["calls"] for name, stage in stages_of(process, "cuda:0").items()}
    assert phases == {"all": 1, "all/forward": 4, "all/backward": 4, "all/optimizer": 4}


@pytest.mark.every_torch
def test_stage_peaks_survive_resets_and_leave_the_counters_alone(box):
    program = """
        import contextlib, json, sys, torch
        if watched := sys.argv[1] == "watched":
            import memgauge
        def stage(name):
            return memgauge.stage(name) if watched else contextlib.nullcontext()
        def spike(mib):
            torch.empty(mib << 20, dtype=torch.uint8, device="cuda")

        seen = []
        kept = torch.empty(20 << 20, dtype=torch.uint8, device="cuda")
        with stage("outer") as outer:
            spike(300)
            torch.cuda.reset_peak_memory_stats()
            with stage("inner") as inner:
                spike(100)
                seen.append(torch.cuda.memory_stats())
                torch.cuda.empty_cache()
                torch.cuda.reset_peak_memory_stats()
                spike(40)
            seen.append(torch.cuda.memory_stats())
        if watched:
            assert (outer["cuda:0"].peak, inner["cuda:0"].peak) == (320 << 20, 120 << 20)
            assert inner["cuda:0"].peak_reserved == 320 << 20
        print(json.dumps([*seen, torch.cuda.memory_stats()]))
    """
    script = box.write(program)
    alone = last_json(box.execute(*emulated(), script, "alone"))
    assert last_json(box.run(script, "watched", gpu=[])) == alone
    assert device_of(box.main_process())["peak_allocated"] == 320 * MiB


@pytest.mark.every_torch
@pytest.mark.parametrize("settings", ["", "expandable_segments:True"])
def test_takes_over_while_other_threads_allocate(box, settings):
    done = box.python(
        """
        import json, random, threading, torch
        from oracle import counters

        held = [torch.empty(n << 18, device="cuda") for n in range(1, 30)]
        torch.cuda.set_per_process_memory_fraction(0.5)
        side, stop = torch.cuda.Stream(), threading.Event()
        def churn(rng):
            while not stop.is_set():
                tensor = torch.empty(rng.randint(1, 1 << 22), device="cuda")
                tensor.record_stream(side)
                held[rng.randrange(1, len(held))] = tensor
        threads = [threading.Thread(target=churn, args=(random.Random(n),)) for n in range(3)]
        [thread.start() for thread in threads]
        import memgauge
        stop.set()
        [thread.join() for thread in threads]

        torch.cuda.reset_peak_memory_stats()
        with memgauge.record("out"):
            torch.empty(1 << 28, device="cuda")
            held.clear()
            torch.cuda.empty_cache()
        print(json.dumps(counters()))
        """,
        gpu=[],
        env={**ORACLE, "PYTORCH_CUDA_ALLOC_CONF": settings, "MEMGAUGE_VIRTUAL_EVENT_LAG": "3"},
    )
    device = device_of(box.main_process())
    assert device["source"] == "hooks"
    assert pick(device, FIGURES) == pick(last_json(done), FIGURES)
    assert device["allocator_settings"] == settings
    assert (device["memory_fraction"], "memory_fraction" in device["unknown"]) == (
        (None, True) if version("torch").startswith("2.5.") else (0.5, False)
    )
    assert None in [line["file"] for line in device["at_peak"]["lines"]]


@pytest.mark.every_torch
def test_graphs_pools_raw_blocks_and_run_time_settings(box):
    script = box.write("""
        import json, torch
        from oracle import counters

        torch.cuda.set_per_process_memory_fraction(0.25)
        torch.cuda.memory._set_allocator_settings("max_split_size_mb:64")
        model, x = torch.nn.Linear(2048, 2048).cuda(), torch.ones(512, 2048, device="cuda")
        model(x)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = model(model(x))
        graph.replay()
        del graph, y
        pool = torch.cuda.MemPool()
        with torch.cuda.use_mem_pool(pool):
            z = torch.empty(5 << 20, device="cuda")
        raw = torch.cuda.caching_allocator_alloc(3_000_001)
        try:
            torch.empty(300 << 20, dtype=torch.uint8, device="cuda")
        except torch.OutOfMemoryError:
            pass
        print(json.dumps(counters()))
    """)
    expected = last_json(box.run(script, gpu=["--capacity", "1G"], env=ORACLE))
    device = device_of(box.main_process())
    assert expected["ooms"] == 1
    assert pick(device, expected) == expected
    assert device["source"] == "hooks"
    assert (device["memory_fraction"], device["allocator_settings"]) == (
        0.25,
        "max_split_size_mb:64",
    )
    assert set(box.main_process()["unknown"]) <= {"peak_unshared", "malloc_free"}
    assert "retry_times" in device["estimates"]
    assert ("pools" in device["estimates"]) == version("torch").startswith("2.5.")


NESTED_SPIKES = """
    import json, torch, memgauge
    def spike(mib):
        torch.empty(mib << 20, dtype=torch.uint8, device="cuda")
    spike(500)
    with memgauge.stage("outer") as outer:
        spike(300)
        with memgauge.stage("inner") as inner:
            spike(100)
    print(json.dumps([outer["cuda:0"].peak >> 20, inner["cuda:0"].peak >> 20]))
"""


@pytest.mark.every_torch
def test_without_hooks_counters_serve_and_it_says_so(box):
    done = box.run(box.write(NESTED_SPIKES), gpu=[], env={"MEMGAUGE_HOOKS": "none"})
    assert last_json(done) == [300, 100]
    assert "GPU figures come from PyTorch's counters" in done.stderr
    device = device_of(box.main_process())
    assert (device["source"], device["peak_allocated"]) == ("counters", 500 * MiB)
    assert "lines" in device["at_peak"]["unknown"]
    assert device["breakdown"]["context"] == 700 * MiB


def test_hooks_that_miss_something_are_caught(box):
    box.expect("disagreed with PyTorch")
    # The late attach is handed a snapshot that lacks a live block.
    done = box.python(
        """
        import torch
        unseen = torch.empty(20 << 20, dtype=torch.uint8, device="cuda")
        real = torch.cuda.memory_snapshot
        torch.cuda.memory_snapshot = lambda **options: real(**options)[:0]
        """
        + NESTED_SPIKES.replace("\n    ", "\n        "),
        gpu=[],
    )
    assert last_json(done) == [320, 120]
    assert done.stderr.count("disagreed with PyTorch's counters") == 1


@pytest.mark.every_torch
def test_no_context_is_created(box):
    script = box.write("""
        import torch, memgauge
        with memgauge.stage("before") as before:
            reading = memgauge.read("cuda:0")
        assert (reading.allocated, reading.free, reading.total) == (0, None, None)
        assert set(reading.unknown) == {"free", "total"}
        assert before["cuda:0"].peak == 0
        assert not torch.cuda.is_initialized()

        torch.cuda.set_device(1)
        with memgauge.stage("after"):
            weight = torch.ones(8, device="cuda", requires_grad=True)
            torch.optim.SGD([weight]).step()
        assert memgauge.read("cuda:0").free == memgauge.read("cuda:0").total > 0
        assert memgauge.release_cache("always").released
        assert memgauge.read("cuda").free == torch.cuda.mem_get_info(1)[0]
        assert memgauge.read(weight.device).total == torch.cuda.mem_get_info(1)[1]
        assert [torch._C._cuda_hasPrimaryContext(i) for i in (0, 1)] == [False, True]
    """)
    box.run(script, gpu=["--count", "2"])
    assert box.main_process()["devices"][0]["device"] == "cuda:1"


@pytest.mark.every_torch
def test_works_beside_pytorchs_own_history(box):
    program = """
        import collections, json, torch
        torch.cuda.memory._record_memory_history(stacks="python")
        [torch.empty(n << 20, device="cuda") for n in range(1, 9)]
        trace = torch.cuda.memory._snapshot()["device_traces"][0]
        print(json.dumps(collections.Counter(entry["action"] for entry in trace)))
    """
    alone = last_json(box.python(program, gpu=[]))
    assert last_json(box.run(sys.executable, "train.py", gpu=[])) == alone
    assert device_of(box.main_process())["events"] == alone["alloc"] + alone["free_requested"]


def test_forked_workers_beside_a_gpu_raise_no_alarm(box):
    script = box.write("""
        import torch
        inherited = [torch.ones(1 << 20, device="cuda")]
        def drop(_):
            inherited.clear()
        loader = torch.utils.data.DataLoader(
            range(8), 2, num_workers=2, worker_init_fn=drop, pin_memory=True,
            multiprocessing_context="fork")
        assert sum(batch.cuda().numel() for batch in loader) == 8
    """)
    done = box.run(script, gpu=[])
    assert "disagreed" not in done.stderr
    assert [p["role"] for p in box.report()["processes"]] == ["main", "worker", "worker"]
