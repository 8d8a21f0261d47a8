"""`memgauge cmake-dir`."""

from __future__ import annotations

import os

import click

from memgauge import _core


@click.command("cmake-dir")
def cmake_dir() -> None:
    """Print where CMake finds the C++ library that this package uses.

    \b
    Example:
      cmake -B build -Dmemgauge_DIR="$(memgauge cmake-dir)"
    """
    click.echo(os.path.join(os.path.dirname(_core.__file__), "cmake", "memgauge"))
