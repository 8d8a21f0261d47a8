import shutil
import signal

import pytest

from harness import Sandbox

# A shell's `&` and nohup ignore these, and the programs under test would inherit that.
for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.fixture
def box(tmp_path):
    return Sandbox(tmp_path)


@pytest.fixture
def terminal(box):
    assert shutil.which("tmux"), "these tests need tmux; see the README"

    def tmux(*arguments):
        return box.execute("tmux", "-u", "-S", "socket", "-f", "/dev/null", *arguments).stdout

    tmux("new-session", "-d", "-x", 120, "-y", 30, "env LANG=C.UTF-8 sh")
    yield tmux
    tmux("kill-server")
