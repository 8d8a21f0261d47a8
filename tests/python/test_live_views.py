"""`top` in a real terminal, and `run --metrics-port` with a real Prometheus."""

import contextlib
import json
import re
import shlex
import signal
import socket
import subprocess
import sys
import urllib.parse
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

from harness import MEMGAUGE, PROGRAMS, MiB, emulated, free_port, need, screen_with, wait_until

pytestmark = pytest.mark.own_start

LEAKING = """
    import sys, time, torch, memgauge
    kept = []
    for step in range(200):
        kept.append(torch.empty(2 << 20, dtype=torch.uint8, device="cuda"))
        memgauge.step()
        time.sleep(0.002)
    with memgauge.stage("validate"):
        print("waiting", flush=True)
        sys.stdin.readline()
"""


@contextlib.contextmanager
def waiting_job(box, *arguments, status=0):
    command = [*emulated("--capacity", "1GiB"), MEMGAUGE, "run", "-o", "out", *arguments]
    with box.start(*command, stdin=subprocess.PIPE) as job:
        try:
            assert job.stdout.readline() == "waiting\n"
            yield job
        finally:
            job.stdin.close()
            job.wait(120)
        assert job.returncode == status


def get(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        return response.read().decode()


def test_top_follows_a_job_through_a_resize_to_its_end(box, terminal):
    with waiting_job(box, box.write(LEAKING)):
        terminal("send-keys", f"{shlex.quote(MEMGAUGE)} top out; echo ended with $?", "Enter")
        wide = screen_with(terminal, "validate")
        assert re.search(r"200  cuda:0 +400 MiB +4.. MiB +400 MiB +1,024 MiB +█+▒*·+ +▁.+█", wide)
        assert "out of memory in about" in wide
        terminal("resize-window", "-x", 40, "-y", 12)
        narrow = wait_until(
            lambda: re.search(r"process +device +allocated +peak\n", terminal("capture-pane", "-p"))
        )
        assert "400 MiB" in narrow.string
        terminal("resize-window", "-x", 120, "-y", 40)
    assert "train.py finished" in screen_with(terminal, "ended with 0")


def test_q_leaves_top_and_the_terminal_works_again(box, terminal):
    terminal("send-keys", f"{shlex.quote(MEMGAUGE)} top --machine; stty -a", "Enter")
    assert "Host" in screen_with(terminal, "MACHINE")
    terminal("send-keys", "q")
    after = screen_with(terminal, "icanon")
    assert ("-icanon" in after, "MACHINE" in after) == (False, False)


def test_top_in_a_pipe_prints_one_plain_view(box):
    with waiting_job(box, PROGRAMS / "hostile_names.py", "--wait"):
        view = wait_until(lambda: "[/oops]" in (out := box.memgauge("top", "out").stdout) and out)
        assert "[/oops]\\x1b[2J" in view
        assert box.memgauge("top", "out", env={"PYTHONIOENCODING": "ascii"}).stdout.isascii()
        assert "Folder" in box.memgauge("top").stdout
    assert view.replace("\n", "").isprintable()
    assert box.memgauge("top", "out").stdout.startswith("HEALTHY")


def test_top_shows_the_machines_gpus(box):
    view = box.execute(*emulated("--gpu", "L4", "--count", "2"), MEMGAUGE, "top", "--machine")
    assert len(re.findall(r"GPU \d .* NVIDIA L4", view.stdout)) == 2


def test_prometheus_scrapes_a_live_run(box):
    need("prometheus")
    ours, theirs = free_port(), free_port()
    scrape = {"job_name": "job", "static_configs": [{"targets": [f"127.0.0.1:{ours}"]}]}
    settings = {"global": {"scrape_interval": "1s"}, "scrape_configs": [scrape]}
    options = [
        f"--config.file={box.write(json.dumps(settings), 'prometheus.yml')}",
        f"--web.listen-address=127.0.0.1:{theirs}",
        "--storage.tsdb.path=series",
    ]

    def ask(query):
        with contextlib.suppress(OSError):
            answer = get(
                f"http://127.0.0.1:{theirs}/api/v1/query?query={urllib.parse.quote(query)}"
            )
            return [float(each["value"][1]) for each in json.loads(answer)["data"]["result"]]
        return []

    with (
        box.start("prometheus", *options, stderr=subprocess.DEVNULL) as server,
        contextlib.ExitStack() as stack,
    ):
        stack.callback(server.terminate)
        stack.enter_context(waiting_job(box, "--metrics-port", ours, box.write(LEAKING)))
        wait_until(lambda: ask("memgauge_steps_total") == [200])
        assert ask('memgauge_allocated_bytes{device="cuda:0"}') == [400 * MiB]
        assert ask('memgauge_growth_bytes_per_step{kind="leak"}') == [2 * MiB]
        assert ask("memgauge_seconds_to_oom")[0] > 0


def test_metrics_are_on_loopback_keep_names_text_and_leave_signals_alone(box):
    with waiting_job(
        box, "--metrics-port", 0, PROGRAMS / "hostile_names.py", "--wait", status=-signal.SIGTERM
    ) as job:
        url = wait_until(lambda: re.search(r"http://127\.0\.0\.1:\d+\S+", job.stderr.readline()))[0]
        text = wait_until(lambda: "[2J" in (text := get(url)) and "and\\\\nmore" in text and text)
        samples = [
            each for family in text_string_to_metric_families(text) for each in family.samples
        ]
        stages = {sample.labels.get("stage") for sample in samples}
        assert "</script><script>alert(2)</script>" in stages
        assert text.replace("\n", "").isprintable()
        job.send_signal(signal.SIGTERM)
        assert job.wait(120) == -signal.SIGTERM
        assert "KILLED" in job.stderr.read()


def test_a_port_in_use_is_refused_before_anything_starts(box):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        refusal = box.run("--metrics-port", holder.getsockname()[1], "true", status=2)
    assert "already in use" in refusal.stderr
    assert not (box.folder / "out").exists()


def test_top_follows_a_recorded_process_by_its_number(box):
    with waiting_job(box, box.write(LEAKING)) as job:
        assert "train.py, step" in box.memgauge("top", job.pid).stdout
    assert "there is no process 4999999" in box.memgauge("top", 4999999, status=2).stderr


@pytest.mark.own_start
@pytest.mark.parametrize(
    ("words", "script"),
    [
        (["-u", "-X", "utf8", "work/big job.py", "--token=hunter2"], " big job.py"),
        (["-um", "work.big job", "hunter2"], " -m work.big job"),
        (["-c", "hunter2 = 1; exec(open('work/big job.py').read())"], ""),
    ],
)
def test_top_shows_another_process_from_outside_without_its_arguments(box, words, script):
    box.write("data = b'x' * (300 << 20); print(flush=True); input()", "work/big job.py")
    with box.start(sys.executable, *words, stdin=subprocess.PIPE) as process:
        process.stdout.readline()
        view = box.memgauge("top", process.pid).stdout
        # A machine that has only this process.
        (box.folder / "root/proc").mkdir(parents=True)
        for name in ("meminfo", str(process.pid)):
            (box.folder / "root/proc" / name).symlink_to(f"/proc/{name}")
        machine = box.memgauge("top", "--machine", env={"MEMGAUGE_LIMITS_ROOT": "root"}).stdout
        process.communicate("\n")
    assert view.startswith("NOT RECORDED")
    assert f"start it as: memgauge run{script or ' CMD'} ..." in view
    for text in (view, machine):
        assert re.search(rf"3\d\d MiB +{process.pid} python{script}$", text, re.M)
        assert "hunter2" not in text
