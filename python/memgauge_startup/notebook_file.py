"""Reads the code in a .ipynb file."""

from __future__ import annotations

import functools
import json
import os
import re
from typing import Any

_LARGEST_FILE = 1 << 30


class NotebookError(Exception):
    """The file cannot be run. The message is one line for the user."""


def text_of(cell: dict[str, Any]) -> str:
    return "".join(cell["source"])


def tags_of(cell: dict[str, Any]) -> list[str]:
    return list(cell.get("metadata", {}).get("tags", ()))


def split_blank_start(text: str) -> tuple[str, str]:
    """IPython numbers a cell's lines from the first that is not blank."""
    code = re.sub(r"\A\s*\n", "", text)
    return text[: len(text) - len(code)], code


class Notebook:
    """`cells` are those that "Run All" runs, so the first is Cell 1. They are parts of `fields`."""

    def __init__(self, path: str) -> None:
        self._name = repr(path if len(path) < 60 else os.path.basename(path))
        try:
            if os.path.getsize(path) > _LARGEST_FILE:
                raise NotebookError(f"{self._name} is larger than 1 GiB; clear its outputs")
            with open(path, "rb") as file:
                self.content = file.read()
        except OSError as error:
            raise NotebookError(f"cannot read {self._name}: {error.strerror}") from None
        try:
            self.fields = json.loads(self.content)
        except (ValueError, RecursionError) as error:
            raise NotebookError(
                f"{self._name} is not a notebook: it is not JSON ({error})"
            ) from None
        try:
            if self.fields["nbformat"] < 4:
                self.fields = self._upgraded()
            self._refuse_other_languages()
            self.cells: list[dict[str, Any]] = [
                cell
                for cell in self.fields["cells"]
                if cell["cell_type"] == "code"
                and text_of(cell).strip()
                and "skip-execution" not in tags_of(cell)
            ]
        except (KeyError, TypeError, AttributeError, ValueError):
            raise NotebookError(f"{self._name} is not a notebook: its JSON has no cells") from None
        if not self.cells:
            raise NotebookError(f"{self._name} has no code to run")

    def code_of(self, number: int) -> str:
        return split_blank_start(text_of(self.cells[number - 1]))[1]

    def _upgraded(self) -> Any:
        try:
            import nbformat
        except ImportError:
            raise NotebookError(
                f"{self._name} has an old format; to read it: pip install nbformat"
            ) from None
        return nbformat.reads(json.dumps(self.fields), as_version=4)

    def _refuse_other_languages(self) -> None:
        about = self.fields.get("metadata", {})
        language = about.get("kernelspec", {}).get("language") or "python"
        if not language.lower().startswith("python"):
            raise NotebookError(
                f"{self._name} is written in {language!r}, and memgauge runs Python"
            )


# For those who only read it.
notebook_at = functools.cache(Notebook)
