"""Finds calls and statements in the user's files. Columns count UTF-8 bytes, as in `ast`."""

from __future__ import annotations

import ast
import functools
import io
import os
import tokenize
from collections.abc import Iterator, Sequence
from typing import Any

from memgauge.remedies import _notebooks
from memgauge_startup.cell_names import cell_name, split_cell_name
from memgauge_startup.notebook_file import NotebookError, notebook_at

_LARGEST_FILE = 2 << 20
_SCOPES = (ast.Module, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_LOOPS = (ast.For, ast.While)

# A line, from 1, and a column.
Position = tuple[int, int]


class NotOffered(Exception):
    """Why a change cannot be made in this program."""


def start_of(node: Any) -> Position:
    return node.lineno, node.col_offset


def end_of(node: Any) -> Position:
    return node.end_lineno, node.end_col_offset


def names_in(nodes: Sequence[ast.AST], use: type[ast.expr_context]) -> list[ast.Name]:
    inner = (each for node in nodes for each in ast.walk(node))
    names = (each for each in inner if isinstance(each, ast.Name) and isinstance(each.ctx, use))
    return sorted(names, key=start_of)


def assigned_in(*nodes: ast.AST) -> set[str]:
    return {each.id for each in names_in(nodes, ast.Store)}


class Source:
    """One file or one cell of a notebook, parsed."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.cell = split_cell_name(path)
        self.name = cell_name(self.cell[1]) if self.cell else os.path.basename(path)
        self.encoding = "utf-8"
        try:
            text = self._read()
            self.tree = self.parse(text)
        except (OSError, SyntaxError, ValueError, NotebookError) as error:
            raise NotOffered(f"cannot read {self.name}: {error}") from None
        self.lines = text.encode().splitlines(keepends=True)
        self._parents = {
            child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)
        }

    def _read(self) -> str:
        if self.cell:
            return notebook_at(self.cell[0]).code_of(self.cell[1])
        with open(self.path, "rb") as file:
            content = file.read(_LARGEST_FILE + 1)
        if len(content) > _LARGEST_FILE:
            raise NotOffered(f"{self.name} is larger than 2 MiB")
        self.encoding = tokenize.detect_encoding(io.BytesIO(content).readline)[0]
        return content.decode(self.encoding)

    def parse(self, text: str) -> ast.Module:
        return _notebooks.parse(text) if self.cell else ast.parse(text)

    def text(self, start: Position, end: Position) -> str:
        lines = self.lines[start[0] - 1 : end[0]]
        lines[-1] = lines[-1][: end[1]]
        return b"".join(lines)[start[1] :].decode()

    def code(self, node: ast.AST) -> str:
        return self.text(start_of(node), end_of(node))

    def refuse(self, line: int, what: str) -> NotOffered:
        return NotOffered(f"{what} ({self.name}{', line ' if self.cell else ':'}{line})")

    def around(self, node: ast.AST) -> Iterator[ast.AST]:
        """From the node itself outwards."""
        yield node
        while (node := self._parents.get(node, node)) is not self.tree:
            yield node
        yield self.tree

    def scope_of(self, node: ast.AST) -> ast.AST:
        return next(each for each in self.around(node) if isinstance(each, _SCOPES))

    def statements_around(self, node: ast.AST) -> list[ast.stmt]:
        """From the inside out, within one function."""
        around = list(self.around(node))
        inside = around[: around.index(self.scope_of(node))]
        return [each for each in inside if isinstance(each, ast.stmt)]

    def loops_around(self, node: ast.AST) -> list[ast.stmt]:
        return [each for each in self.statements_around(node) if isinstance(each, _LOOPS)]

    def block_of(self, statement: ast.stmt) -> list[ast.stmt]:
        fields = (value for _, value in ast.iter_fields(self._parents[statement]))
        return next(each for each in fields if isinstance(each, list) and statement in each)

    def statement_at(self, line: int) -> ast.stmt:
        """The innermost."""
        found = [
            node
            for node in ast.walk(self.tree)
            if isinstance(node, ast.stmt) and node.lineno <= line <= end_of(node)[0]
        ]
        if not found or isinstance(found[-1], _SCOPES):
            raise self.refuse(line, "no statement runs on that line")
        return found[-1]

    def side_by_side(self, first: ast.AST, second: ast.AST) -> tuple[ast.stmt, ast.stmt]:
        """The statements of one block that hold these nodes."""
        for one in self.statements_around(first):
            for other in self.statements_around(second):
                if other in self.block_of(one):
                    return one, other
        raise self.refuse(start_of(first)[0], "the code is spread over several functions")

    def call_at(self, line: int, end: Sequence[int] | None, *hints: str) -> ast.Call:
        """Without an `end`, a call on that line is told by a word in the name that it calls."""
        calls = [each for each in ast.walk(self.statement_at(line)) if isinstance(each, ast.Call)]
        if end is not None:
            calls = [each for each in calls if end_of(each) == tuple(end)]
        elif len(calls) > 1:
            calls = [c for c in calls if any(h in self.code(c.func).lower() for h in hints)]
        if len(calls) != 1:
            raise self.refuse(line, "cannot tell which call to change")
        return calls[0]

    def unused_name(self, wanted: str) -> str:
        used = {
            getattr(node, field, None)
            for node in ast.walk(self.tree)
            for field in ("id", "arg", "name", "asname")
        }
        if self.cell:
            used |= _notebooks.words_in(self.cell[0])
        while wanted in used:
            wanted += "_"
        return wanted


@functools.cache
def source_of(path: str) -> Source:
    real = os.path.realpath(path)
    return Source(path) if real == path else source_of(real)
