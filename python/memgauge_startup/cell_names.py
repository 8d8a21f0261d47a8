"""What reports call a notebook's cell in place of a file."""

from __future__ import annotations


def cell_name(number: int, notebook: str = "") -> str:
    """Gives `Cell 7` in a kernel, and `train.ipynb:Cell 7` when that file is run as a program."""
    return f"{notebook}:Cell {number}" if notebook else f"Cell {number}"


def split_cell_name(file: str) -> tuple[str, int] | None:
    """The notebook, which may be empty, and the number. None for any other file."""
    notebook, _, name = file.rpartition(":")
    word, _, number = name.partition(" ")
    return (notebook, int(number)) if word == "Cell" and number.isdecimal() else None
