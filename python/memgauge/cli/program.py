"""Turns the user's CMD into something to execute."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import MutableMapping, Sequence

from memgauge._core import Error


def resolve(command: Sequence[str]) -> list[str]:
    """A script or `-m module` runs on our own interpreter; anything else runs as it is."""
    first = command[0]
    is_script = first.endswith((".py", ".pyz", ".pyc"))
    if first.startswith("-") or os.path.isfile(os.path.join(first, "__main__.py")):
        return [sys.executable, *command]
    if is_script and os.path.isfile(first):
        if not os.access(first, os.R_OK):
            raise Error(f"cannot read the script {first!r}: permission denied")
        return [sys.executable, *command]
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
    return os.path.basename(script or command[0]).removesuffix(".py")


def prepend(environment: MutableMapping[str, str], name: str, *entries: str) -> None:
    """An empty entry would mean the current folder, so none is left."""
    environment[name] = os.pathsep.join(filter(None, (*entries, environment.get(name))))
