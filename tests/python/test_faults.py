"""Whatever happens to memgauge, training ends with the result that it has without it."""

import os
import re
import signal
import sys
import textwrap
import time

import pytest

from harness import MEMGAUGE, PROGRAMS, MiB, Sandbox, device_of, last_json, wait_until

pytestmark = pytest.mark.own_start

IMPORTS = f"""
import os, shutil, sys, threading, time, torch
sys.path.append({str(PROGRAMS)!r})
from steady import train
"""


def script_of(box, source):
    return box.write(IMPORTS + textwrap.dedent(source))


def results_in(text):
    return re.findall(r"result (\S+)", text)


@pytest.fixture(scope="module")
def right(tmp_path_factory):
    box = Sandbox(tmp_path_factory.mktemp("right"))
    return results_in(box.execute(sys.executable, script_of(box, "train()")).stdout)


def preloading(box, name):
    library = box.folder / f"{name}.so"
    box.execute("cc", "-shared", "-fPIC", "-o", library, PROGRAMS / f"{name}.c", "-ldl")
    return {"LD_PRELOAD": str(library)}


@pytest.mark.parametrize("fault", ["full", "stalled"])
def test_a_disk_that_fails_to_the_end(box, right, fault):
    box.expect("the program goes on")
    script = script_of(box, f"train(lambda step: step == 5 and open({fault!r}, 'w').close())")
    done = box.run(script, env=preloading(box, "faulty_disk"))
    assert results_in(done.stdout) == right
    assert {"full": "no space left", "stalled": "takes too long"}[fault] in done.stderr
    assert "FINISHED  train.py finished; its recording ends after" in done.stderr
    report = box.report()
    assert (report["outcome"], report["complete"]) == ("finished", False)
    assert {"full": "no space left", "stalled": "stalled"}[fault] in report["notices"][0]


def test_a_slow_disk_loses_detail_and_says_how_much(box, right):
    script = script_of(
        box,
        """
        def flood(step):
            if step == 5:
                open("stalled", "w").close()
                for size in range(1, 1_500_000):
                    torch.empty(size % 50_000, dtype=torch.uint8)
                torch.empty(99 << 20, dtype=torch.uint8)
                os.remove("stalled")
        train(flood)
        """,
    )
    done = box.run(script, env=preloading(box, "faulty_disk"))
    process = box.main_process()
    assert (results_in(done.stdout), process["steps"]) == (right, 40)
    assert f"lacks the details of {process['lost_events']:,} allocations" in done.stderr
    assert device_of(process, "cpu")["peak_allocated"] // MiB == 99


@pytest.mark.parametrize("comes_back", [False, True])
def test_a_folder_that_vanishes(box, right, comes_back):
    box.expect("the program goes on", "no report")
    script = script_of(
        box,
        f"""
        def meddle(step):
            if step == 5:
                shutil.rmtree("out")
                time.sleep(0.5)
            if step == 6 and {comes_back}:
                os.mkdir("out")
        train(meddle)
        """,
    )
    done = box.run(script)
    assert results_in(done.stdout) == right
    assert "the program goes on" in done.stderr
    assert ("40 steps" if comes_back else "no report: cannot read") in done.stderr
    assert not list(box.folder.glob("out/*.cut"))


def test_sensors_that_hang(box, right):
    for name in ("proc/meminfo", "proc/self/cgroup", "proc/vmstat"):
        (box.folder / "root" / name).parent.mkdir(parents=True, exist_ok=True)
        os.mkfifo(box.folder / "root" / name)
    source = """
        import memgauge
        kept = torch.empty(1 << 20, device="cuda")
        train(lambda step: time.sleep(0.02))
        if os.fork() == 0:
            os._exit(0)
        assert os.wait()[1] == 0
    """
    environment = preloading(box, "hung_nvml")
    nested = (
        f"LD_PRELOAD={environment.pop('LD_PRELOAD')}:$LD_PRELOAD python {script_of(box, source)}"
    )
    done = box.run(
        "sh", "-c", nested, gpu=[], env={"MEMGAUGE_LIMITS_ROOT": str(box.folder / "root")}
    )
    assert (results_in(done.stdout), "NVML hangs" in done.stdout) == (right, True)
    assert device_of(box.main_process())["peak_allocated"] == 4 * MiB


def test_the_supervisors_death(box, right):
    script = script_of(box, "train(lambda step: step == 5 and os.kill(os.getppid(), 9))")
    done = box.run(script, status=-signal.SIGKILL)
    assert results_in(done.stdout) == right
    wait_until(lambda: box.report()["outcome"] == "finished")
    assert box.main_process()["steps"] == 40


def test_forks_from_other_threads_at_any_moment(box, right):
    script = script_of(
        box,
        """
        import memgauge
        # PyTorch itself hangs in a child forked during another thread's first allocation.
        torch.empty(100)
        stop, statuses = threading.Event(), []
        def fork():
            while not stop.is_set():
                if (child := os.fork()) == 0:
                    with memgauge.stage("child"):
                        torch.empty(1000)
                    os._exit(0)
                statuses.append(os.waitpid(child, 0)[1])
        def allocate():
            while not stop.is_set():
                with memgauge.stage("busy"):
                    torch.empty(100)
        threads = [threading.Thread(target=work) for work in (fork, fork, allocate)]
        for thread in threads:
            thread.start()
        def pace(step):
            while len(statuses) < 3 * step:
                time.sleep(0.001)
        train(pace)
        stop.set()
        for thread in threads:
            thread.join()
        assert set(statuses) == {0}
        """,
    )
    assert results_in(box.run(script).stdout) == right
    report = box.report()
    assert (report["processes"][0]["steps"], report["complete"]) == (40, True)


def test_exec_and_an_exec_that_fails(box, right):
    script = script_of(
        box,
        """
        if sys.argv[1:]:
            try:
                os.execv("/no/such/program", ["x"])
            except FileNotFoundError:
                train()
        else:
            train()
            os.execv(sys.executable, [sys.executable, __file__, "again"])
        """,
    )
    assert results_in(box.run(script).stdout) == right * 2
    assert [(p["steps"], p["outcome"]) for p in box.report()["processes"]] == [(40, "finished")] * 2


def test_work_during_the_interpreters_shutdown(box, right):
    script = script_of(
        box,
        """
        import atexit, memgauge
        class Late:
            def __del__(self, empty=torch.empty, stage=memgauge.stage, write=os.write):
                with stage("late"):
                    empty(1000)
                write(1, b"finalizer ran")
        late = Late()
        # With globals of its own: the thread's frame would keep ours, and so `late`, alive.
        spin = "while True:\\n with memgauge.stage('daemon'): memgauge.read('cpu')"
        threading.Thread(target=exec, args=(spin, {"memgauge": memgauge}), daemon=True).start()
        atexit.register(train)
        """,
    )
    done = box.run(script)
    assert (results_in(done.stdout), "finalizer ran" in done.stdout) == (right, True)
    assert box.report()["outcome"] == "finished"


BESIDE = {
    "torch.profiler": """
        with torch.profiler.profile(profile_memory=True, with_stack=True) as profile:
            train()
        assert any(event.cpu_memory_usage for event in profile.key_averages())
    """,
    "memray": """
        import memray
        with memray.Tracker("memray.bin", native_traces=True):
            train()
        assert memray.FileReader("memray.bin").metadata.total_allocations > 100
    """,
    "pdb": """
        import io, pdb
        import torch._dynamo  # The first step would import it, line by line.
        commands = io.StringIO("break steady.py:17\\n" + "c\\np step\\n" * 3 + "clear 1\\nc\\n")
        said = io.StringIO()
        pdb.Pdb(stdin=commands, stdout=said).runcall(train)
        assert "(Pdb) 2" in said.getvalue(), said.getvalue()
    """,
    "torch.compile": """
        train(wrap=lambda model: torch.compile(model, backend="aot_eager", fullgraph=True))
    """,
}


@pytest.mark.parametrize("tool", BESIDE)
def test_beside_other_tools(box, right, tool):
    assert results_in(box.run(script_of(box, BESIDE[tool])).stdout) == right
    process = box.main_process()
    assert (process["steps"], process["outcome"], process["lost_events"]) == (40, "finished", 0)


def test_beside_cuda_graphs_and_pytorchs_history(box, right):
    script = script_of(
        box,
        """
        torch.cuda.memory._record_memory_history()
        graph, given = torch.cuda.CUDAGraph(), torch.ones(1 << 20, device="cuda")
        with torch.cuda.graph(graph):
            made = given * 2 + 1
        train(lambda step: graph.replay())
        assert torch.cuda.memory._snapshot()["device_traces"][0]
        print(torch.cuda.max_memory_allocated())
        """,
    )
    done = box.run(script, gpu=[])
    assert results_in(done.stdout) == right
    assert device_of(box.main_process())["peak_allocated"] == last_json(done)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2])
def test_a_signal_that_ends_the_job_still_yields_a_report(box, number):
    script = box.write("import time, memgauge; memgauge.step(); print(flush=True); time.sleep(600)")
    with box.start(MEMGAUGE, "run", "-o", "out", script, start_new_session=True) as run:
        run.stdout.readline()
        os.killpg(run.pid, number)
        # A scheduler may repeat itself while the report is being made. A second Ctrl-C cancels it.
        while number != signal.SIGINT and run.poll() is None:
            run.send_signal(number)
            time.sleep(0.01)
        assert "KILLED" in run.communicate(timeout=120)[1]
    assert run.returncode == -number
    assert (box.folder / "out/report.html").exists()


def test_the_monitors_memory_is_flat_when_nothing_repeats(box):
    source = """
        import json, torch
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * 4096
        levels = [resident()]
        for i in range(240_000):
            eval(compile("torch.empty(i + 1, dtype=torch.uint8)", f"made_{i}.py", "eval"))
            if i % 120_000 == 119_999:
                levels.append(resident())
        print(json.dumps(levels))
    """
    plain = last_json(box.python(source))
    done = box.run(box.write(source))
    start, middle, end = (a - b for a, b in zip(last_json(done), plain, strict=True))
    assert end - start < 32 * MiB
    assert end - middle < 4 * MiB
    assert "keeps allocating from new places" in done.stderr
    assert device_of(box.main_process(), "cpu")["events"] == 480_000
