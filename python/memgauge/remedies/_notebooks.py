"""The cells of a notebook as source to edit, and the notebook with those edits."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Mapping

from memgauge_startup.notebook_file import Notebook, notebook_at, split_blank_start, text_of

# A magic or a shell command, whose result may be assigned.
_IPYTHON_LINE = re.compile(r"^([ \t]*)(?:[\w, ]+=[ \t]*)?[%!](?!=).*", re.MULTILINE)


def words_in(path: str) -> set[str]:
    """All cells share their variables."""
    return {word for cell in notebook_at(path).cells for word in re.findall(r"\w+", text_of(cell))}


def parse(code: str) -> ast.Module:
    try:
        return ast.parse(code)
    except SyntaxError:
        # A cell's magic becomes a comment, so that no edit goes above it.
        code = re.sub(r"\A%%", "#", code)
        return ast.parse(
            _IPYTHON_LINE.sub(lambda it: it[1] + "0" * (len(it[0].encode()) - len(it[1])), code)
        )


def with_code(path: str, codes: Mapping[int, str]) -> bytes:
    """Written as it was, so that a patch has only the edited lines."""
    notebook = Notebook(path)
    for number, code in codes.items():
        cell = notebook.cells[number - 1]
        before = text_of(cell)
        text = split_blank_start(before)[0] + (code if before.endswith("\n") else code.rstrip("\n"))
        cell["source"] = text if isinstance(cell["source"], str) else text.splitlines(keepends=True)
    content = notebook.content
    indent = re.match(rb"[^\n]*\n([ \t]+)", content)
    text = json.dumps(
        notebook.fields, indent=indent and indent[1].decode(), ensure_ascii=content.isascii()
    )
    written = text.encode(errors="backslashreplace") + (b"\n" if content.endswith(b"\n") else b"")
    return written.replace(b"\n", b"\r\n") if b"\r\n" in content else written
