"""Runs programs as a user would: in their own processes, through the installed command."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

from forking import through_a_fork

MiB = 1 << 20
PROGRAMS = Path(__file__).parent / "programs"
MEMGAUGE = str(Path(sys.executable).with_name("memgauge"))
TIMEOUT = 600
# Failures that leave the exit status alone: a thread's, a finalizer's, a child's and our own.
HIDDEN_FAILURES = re.compile(
    r"Exception in thread|Exception ignored|^Process .*:\nTraceback|the program goes on"
    r"|memgauge: could not|disagreed with PyTorch|runs unmonitored|memgauge: +no (?:report|page)",
    re.MULTILINE,
)


def need(*names):
    """The path of a system program that has one of these names. Only CI insists on it."""
    if path := next(filter(None, map(shutil.which, names)), None):
        return path
    reason = f"needs {names[0]}; on Debian, `sudo make system-packages` installs it"
    return pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)


def device_of(process, name="cuda:0"):
    (device,) = [device for device in process["devices"] if device["device"] == name]
    return device


def verdict_of(report):
    return next((each for each in report["findings"] if each["severity"] != "note"), None)


def stages_of(process, device):
    return {stage["name"]: stage for stage in process["stages"] if stage["device"] == device}


def line_number(script, text):
    lines = Path(script).read_text().splitlines()
    (number,) = [number for number, line in enumerate(lines, 1) if text in line]
    return number


def last_json(done):
    return json.loads(done.stdout.splitlines()[-1])


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except OSError:
        return True


def screen_with(terminal, text):
    return wait_until(lambda: text in (screen := terminal("capture-pane", "-p")) and screen)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return holder.getsockname()[1]


def emulated(*options):
    return [MEMGAUGE, "emulate", *options]


def fit(box, *arguments, status=0, **options):
    return json.loads(box.memgauge("fit", "--json", *arguments, status=status, **options).stdout)


def caveats_of(report):
    return {(caveat["kind"], caveat["line"]) for caveat in report["fit"]["caveats"]}


class Process(subprocess.Popen):
    """Fails the test if any thread or child of the program has failed, unless that is expected."""

    expected = ()

    def communicate(self, *arguments, **options):
        stdout, stderr = super().communicate(*arguments, **options)
        self.check(stderr or "")
        return stdout, stderr

    def __exit__(self, kind, *rest):
        unread = b""
        if kind is None and self.stderr and not self.stderr.closed:
            os.set_blocking(self.stderr.fileno(), False)  # An orphan may hold the pipe open.
            unread = self.stderr.buffer.read() or b""
        super().__exit__(kind, *rest)
        self.check(unread.decode(errors="replace"))

    def check(self, stderr):
        found = set(HIDDEN_FAILURES.findall(stderr))
        if self.returncode == 0 and "Traceback (most recent call last)" in stderr:
            found.add("Traceback")
        found = {each for each in found if not any(text in each for text in self.expected)}
        assert not found, f"unexpected {sorted(found)} in:\n{stderr}"


class Sandbox:
    def __init__(self, folder, *, forks=False):
        """With `forks`, PyTorch scripts start from the fork server."""
        self.folder = folder
        self.forks = forks and not os.environ.get("OWN_START")
        self.expected = []
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("MEMGAUGE_", "SLURM_", "PYTORCH_", "CUDA_VISIBLE"))
        }
        self.environment["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        self.environment["OMP_NUM_THREADS"] = "1"  # The tests run side by side.
        self.environment["USE_PYTORCH_KERNEL_CACHE"] = "0"
        self.environment["TORCHINDUCTOR_CACHE_DIR"] = str(folder / "torchinductor_cache")

    def expect(self, *failures):
        """Lets the programs print these HIDDEN_FAILURES, or "Traceback"."""
        self.expected += failures

    def write(self, source, name="train.py"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source).lstrip())
        return path

    def start(self, *command, env=None, **options):
        if self.forks:
            command = through_a_fork(command, env, MEMGAUGE)
        process = Process(
            [str(word) for word in command],
            cwd=self.folder,
            env={**self.environment, **(env or {})},
            text=True,
            errors="backslashreplace",
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
        )
        process.expected = self.expected
        return process

    def execute(self, *command, env=None, status=0, stdin=""):
        with self.start(*command, env=env, stdin=subprocess.PIPE) as process:
            try:
                stdout, stderr = process.communicate(stdin, timeout=TIMEOUT)
            finally:
                process.kill()
        assert status in (None, process.returncode), stdout + stderr
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)

    def memgauge(self, *arguments, **options):
        return self.execute(MEMGAUGE, *arguments, **options)

    def python(self, source, *, gpu=None, **options):
        """`gpu` is a list of options for `emulate`."""
        prefix = [] if gpu is None else emulated(*gpu)
        return self.execute(*prefix, sys.executable, self.write(source), **options)

    def run(self, *command, gpu=None, output="out", **options):
        prefix = [] if gpu is None else emulated(*gpu)
        return self.execute(*prefix, MEMGAUGE, "run", "-o", output, *command, **options)

    def report(self, run="out"):
        return json.loads(self.memgauge("report", run, "--json").stdout)

    def main_process(self, run="out"):
        return self.report(run)["processes"][0]
