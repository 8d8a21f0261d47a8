"""`memgauge.stage` and `read`, in this process, on CPU tensors."""

import asyncio
import gc
import threading

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import memgauge
from harness import MiB

pytestmark = pytest.mark.every_torch


@pytest.fixture(autouse=True)
def _no_garbage():
    gc.collect()


def block(size):
    return torch.empty(size, dtype=torch.uint8)


def rise(stage):
    return stage["cpu"].peak - stage["cpu"].begin


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.lists(st.tuples(st.sampled_from("AAFBE"), st.integers(1, 10_000)), max_size=60))
def test_overlapping_stages_equal_a_plain_count(actions):
    level = memgauge.read("cpu").allocated
    tensors, stages = [], []
    for action, number in [*actions, *[("E", 0)] * len(actions)]:
        if action == "A":
            tensors.append(block(number))
            level += number
        elif action == "F" and tensors:
            level -= tensors.pop(number % len(tensors)).numel()
        elif action == "B":
            stages.append((memgauge.stage("s").__enter__(), []))
        for _, levels in stages:
            levels.append(level)
        if action == "E" and stages:
            stage, levels = stages.pop(number % len(stages))
            stage.__exit__(None, None, None)
            figures = stage["cpu"]
            assert (figures.begin, figures.peak, figures.end) == (levels[0], max(levels), level)


def test_a_stage_ends_through_an_exception():
    stage = memgauge.stage("failing")

    def fail():
        with stage:
            block(3 * MiB)
            raise KeyError

    with pytest.raises(KeyError):
        fail()
    block(9 * MiB)
    assert rise(stage) == 3 * MiB


def test_stages_on_threads_see_the_whole_process():
    barrier, stages = threading.Barrier(4), []

    def work():
        with memgauge.stage("thread") as stage:
            barrier.wait()
            tensor = block(MiB)
            barrier.wait()
            del tensor
        stages.append(stage)

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [rise(stage) for stage in stages] == [4 * MiB] * 4


def test_decorator_covers_the_work_of_every_kind_of_function(tmp_path):
    @memgauge.stage("plain")
    def plain(size):
        """Its own words."""
        return block(size).numel()

    @memgauge.stage("generator")
    def generator():
        yield block(2 * MiB).numel()

    @memgauge.stage("coroutine")
    async def coroutine():
        await asyncio.sleep(0)
        return [item async for item in async_generator()]

    @memgauge.stage("async generator")
    async def async_generator():
        yield block(3 * MiB).numel()

    with memgauge.record(tmp_path):
        results = plain(MiB), plain(5), list(generator()), asyncio.run(coroutine())
    assert results == (MiB, 5, [2 * MiB], [3 * MiB])
    assert (plain.__name__, plain.__doc__) == ("plain", "Its own words.")
    stages = memgauge.load(tmp_path).processes[0].stages
    assert {s.name: (s.calls, s.peak - s.begin) for s in stages if s.device == "cpu"} == {
        "plain": (2, MiB),
        "generator": (2, 2 * MiB),
        "coroutine": (1, 3 * MiB),
        "coroutine/async generator": (2, 3 * MiB),
    }


def test_tasks_and_generators_do_not_capture_each_other(tmp_path):
    request = memgauge.stage("request")

    @request
    async def serve():
        await asyncio.sleep(0)

    async def serve_four():
        await asyncio.gather(*(serve() for _ in range(4)))

    @memgauge.stage("batches")
    def batches():
        try:
            assert (yield block(MiB)) == "sent"
            yield
        except KeyError:
            yield "thrown"

    with memgauge.record(tmp_path) as recording:
        with memgauge.stage("server"):
            asyncio.run(serve_four())
        source = batches()
        next(source)
        with memgauge.stage("train"):
            block(9 * MiB)
        source.send("sent")
        assert source.throw(KeyError()) == "thrown"
    assert "host" in request
    stages = memgauge.load(recording).processes[0].stages
    assert {s.name: (s.calls, s.peak - s.begin) for s in stages if s.device == "cpu"} == {
        "server": (1, 0),
        "server/request": (4, 0),
        "batches": (3, MiB),
        "train": (1, 9 * MiB),
    }


def test_each_recording_has_its_own_peak(tmp_path):
    block(50 * MiB)
    start = memgauge.read("cpu").allocated
    with memgauge.record(tmp_path / "outer"):
        block(20 * MiB)
        with memgauge.record(tmp_path / "inner"):
            block(7 * MiB)
            memgauge.step()
        assert memgauge.load(tmp_path / "inner").outcome == "finished"
    block(60 * MiB)
    for name, size in [("outer", 20 * MiB), ("inner", 7 * MiB)]:
        process = memgauge.load(tmp_path / name).processes[0]
        assert (process.devices[0].peak_allocated - start, process.steps) == (size, 1)
        assert process.devices[0].at_peak.function == "block"


@pytest.mark.parametrize(
    ("error", "outcome"),
    [
        (ValueError(), "failed"),
        (torch.OutOfMemoryError(), "device_oom"),
        (SystemExit(), "finished"),
    ],
)
def test_a_recording_notes_how_its_block_ended(tmp_path, error, outcome):
    with pytest.raises(type(error)), memgauge.record(tmp_path):
        raise error
    assert memgauge.load(tmp_path).outcome == outcome
    with pytest.raises(memgauge.Error, match="another job"), memgauge.record(tmp_path):
        pass


def test_lines_stay_right_when_code_objects_are_recycled(tmp_path):
    kept = []
    with memgauge.record(tmp_path):
        for number in range(1, 200):
            source = "\n" * number + f"kept.append(torch.empty({number}, dtype=torch.uint8))"
            exec(compile(source, "/géné€🙂.py", "exec"), {"kept": kept, "torch": torch})
    lines = memgauge.load(tmp_path).processes[0].devices[0].at_peak.lines
    found = {line.line - 1: line.bytes for line in lines if line.file == "/géné€🙂.py"}
    assert found == {number: number for number in range(1, 200)}


def test_misuse_is_explained():
    with pytest.raises(ValueError, match="'gpu0' is not a device"):
        memgauge.read("gpu0")
    with pytest.raises(TypeError, match="needs a name"):
        memgauge.stage(block)
    with pytest.raises(RuntimeError, match="has not run"):
        memgauge.stage("unused")["cpu"]
    assert memgauge.read("cpu").reserved is None
    assert "reserved" in memgauge.read("cpu").unknown
