"""Turns the user's CMD into something to execute, and ends as it did."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import signal
import sys
from collections.abc import MutableMapping, Sequence

from memgauge import _recording
from memgauge._core import Error
from memgauge_startup import NO_IPYTHON, NOTEBOOK_RUNNER

_BOOT_FOLDER = os.path.join(os.path.dirname(_recording.__file__), "_boot")
_MOST_SYMBOL_BYTES = 16 << 20


def _python() -> str:
    """Our own, unless only the one on PATH has PyTorch, as when pipx has installed us."""
    import importlib.util

    other = shutil.which("python") or shutil.which("python3")
    if other in (None, sys.executable) or importlib.util.find_spec("torch"):
        return sys.executable
    import subprocess

    check = "import importlib.util as u; raise SystemExit(u.find_spec('torch') is None)"
    done = subprocess.run([f"{other}", "-c", check], capture_output=True, check=False)
    return f"{other}" if done.returncode == 0 else sys.executable


def _notebook_command(command: Sequence[str]) -> list[str]:
    import importlib.util

    from memgauge_startup.notebook_file import Notebook, NotebookError

    if not os.path.isfile(command[0]):
        raise Error(f"there is no notebook named {command[0]!r}")
    try:
        Notebook(command[0])
    except NotebookError as error:
        raise Error(str(error)) from None
    python = _python()
    if python == sys.executable and importlib.util.find_spec("IPython") is None:
        raise Error(NO_IPYTHON)
    return [python, "-m", NOTEBOOK_RUNNER, *command]


def resolve(command: Sequence[str]) -> list[str]:
    """A script, a notebook or `-m module` is given a Python; anything else runs as it is."""
    first = command[0]
    if first.lower().endswith(".ipynb"):
        return _notebook_command(command)
    is_script = first.endswith((".py", ".pyz", ".pyc"))
    if first.startswith("-") or os.path.isfile(os.path.join(first, "__main__.py")):
        return [_python(), *command]
    if is_script and os.path.isfile(first):
        if not os.access(first, os.R_OK):
            raise Error(f"cannot read the script {first!r}: permission denied")
        return [_python(), *command]
    if shutil.which(first):
        return list(command)
    # Our environment's own programs, for when it is not activated.
    if beside_us := shutil.which(first, path=os.path.dirname(sys.executable)):
        return [beside_us, *command[1:]]
    if os.path.isfile(first):
        raise Error(f"{first!r} is not a Python script or an executable on PATH")
    raise Error(f"there is no {'script' if is_script else 'command'} named {first!r}")


def short_name(command: Sequence[str]) -> str:
    """For naming a run's folder."""
    if command[0] == "-m" and len(command) > 1:
        return command[1]
    if command[0].startswith("-"):
        return "python"
    script = next((word for word in command if word.endswith(".py") and "=" not in word), None)
    return os.path.basename(script or command[0]).removesuffix(".py").removesuffix(".ipynb")


def prepend(environment: MutableMapping[str, str], name: str, *entries: str) -> None:
    """An empty entry would mean the current folder, so none is left."""
    environment[name] = os.pathsep.join(filter(None, (*entries, environment.get(name))))


def reach_every_python(environment: MutableMapping[str, str]) -> None:
    """Even one that has no memgauge of its own: see _boot/sitecustomize.py."""
    if not environment.get("PYTHONPATH", "").startswith(_BOOT_FOLDER):
        prepend(environment, "PYTHONPATH", _BOOT_FOLDER)


def monitor(environment: MutableMapping[str, str], folder: str | os.PathLike[str]) -> None:
    """Every Python that starts with this environment records itself in `folder`."""
    environment[_recording.FOLDER_VARIABLE] = os.path.abspath(folder)
    reach_every_python(environment)


def uses_libtorch(executable: str) -> bool:
    """The names of the libraries that a program needs lie near its start."""
    try:
        with open(shutil.which(executable) or executable, "rb") as file:
            start = file.read(_MOST_SYMBOL_BYTES)
    except OSError:
        return False
    return (
        start.startswith(b"\x7fELF") and re.search(rb"\0lib(c10|torch\w*)\.so", start) is not None
    )


def preload(environment: MutableMapping[str, str], folder: str, *libraries: str) -> None:
    # LD_PRELOAD cannot hold a path with a blank in it; the library path can.
    if " " in folder:
        prepend(environment, "LD_LIBRARY_PATH", folder)
        folder = ""
    prepend(environment, "LD_PRELOAD", *(os.path.join(folder, name) for name in libraries))


def encoded(
    arguments: Sequence[str], environment: MutableMapping[str, str]
) -> tuple[list[bytes], list[bytes]]:
    return (
        [os.fsencode(argument) for argument in arguments],
        [os.fsencode(f"{name}={value}") for name, value in environment.items()],
    )


def end_as(code: int | None, signal_number: int | None) -> int:
    """Shells and schedulers tell a death by signal from an exit code."""
    if signal_number is None:
        return code or 0
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Ours would replace the program's.
    with contextlib.suppress(OSError):
        sys.stderr.flush()
    with contextlib.suppress(OSError):
        signal.signal(signal_number, signal.SIG_DFL)
    os.kill(os.getpid(), signal_number)
    return 128 + signal_number
