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
