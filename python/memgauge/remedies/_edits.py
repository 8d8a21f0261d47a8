"""Edits of the user's source, which can be combined, and the text that they give.

Each is stated in the positions of the unchanged file. Lines and layout that no edit is about stay
as they are.
"""

from __future__ import annotations

import ast
import collections
import dataclasses
import enum
import io
import tokenize
from collections.abc import Iterable, Iterator, Sequence

from memgauge.remedies._source import NotOffered, Position, Source, end_of, start_of

_NO_CODE = (tokenize.COMMENT, tokenize.NL, tokenize.NEWLINE, tokenize.ENDMARKER)


class Level(enum.IntEnum):
    """From the outside in, for edits that meet at one place."""

    SETUP = 0
    BEFORE_STEP = 1
    MICRO_BATCH = 2
    BACKWARD = 3
    AUTOCAST = 4
    NO_GRAD = 5
    STATEMENT = 6
    EXPRESSION = 7


@dataclasses.dataclass(frozen=True)
class Replace:
    """Other text between two positions, which may be the same."""

    source: Source
    start: Position
    end: Position
    text: str
    level: int = Level.EXPRESSION


@dataclasses.dataclass(frozen=True)
class Keyword:
    """A keyword argument of a call. A value of None removes it."""

    source: Source
    call: ast.Call
    name: str
    value: str | None


@dataclasses.dataclass(frozen=True)
class Add:
    """Lines beside a statement, indented as it is."""

    source: Source
    statement: ast.stmt
    text: str
    level: Level = Level.SETUP
    is_after: bool = False


@dataclasses.dataclass(frozen=True)
class Remove:
    """A statement's lines."""

    source: Source
    statement: ast.stmt


@dataclasses.dataclass(frozen=True)
class Wrap:
    """Statements of one block go under a `with` or `for`."""

    source: Source
    first: ast.stmt
    last: ast.stmt
    header: str
    level: Level


@dataclasses.dataclass(frozen=True)
class Preamble:
    """An import, a function or a statement, after the file's own imports."""

    source: Source
    text: str


Edit = Replace | Keyword | Add | Remove | Wrap | Preamble


def replace_node(source: Source, node: ast.AST, text: str) -> Replace:
    return Replace(source, start_of(node), end_of(node), text)


def surround(source: Source, node: ast.AST, before: str, after: str) -> list[Replace]:
    start, end = start_of(node), end_of(node)
    return [Replace(source, start, start, before), Replace(source, end, end, after)]


def imports(source: Source, *modules: str) -> list[Preamble]:
    return [Preamble(source, f"import {module}") for module in modules]


def line_of(edit: Edit) -> int | None:
    if isinstance(edit, Replace):
        return edit.start[0]
    if isinstance(edit, Keyword):
        given = (each for each in edit.call.keywords if each.arg == edit.name)
        return start_of(next(given, edit.call))[0]
    if isinstance(edit, Add) and edit.is_after:
        return end_of(edit.statement)[0]
    if isinstance(edit, (Add, Remove)):
        return edit.statement.lineno
    return edit.first.lineno if isinstance(edit, Wrap) else None


def _indent_of(source: Source, line: int) -> bytes:
    text = source.lines[line - 1]
    return text[: len(text) - len(text.lstrip(b" \t"))]


def _last_token(source: Source, call: ast.Call) -> tuple[str, Position]:
    """The one before the closing parenthesis, and where it ends."""
    code = f"({source.code(call)})"
    tokens = [
        each
        for each in tokenize.generate_tokens(io.StringIO(code).readline)
        if each.type not in _NO_CODE
    ]
    row, letters = tokens[-3].end
    column = len(code.split("\n")[row - 1][:letters].encode())
    line = call.lineno + row - 1
    return tokens[-3].string, (line, column + call.col_offset - 1 if row == 1 else column)


def _appended(source: Source, call: ast.Call, added: Sequence[str]) -> Iterator[Replace]:
    token, end = _last_token(source, call)
    if call.args and end_of(call.args[0]) == end_of(call):
        # A lone generator has borrowed the call's parentheses.
        start = start_of(call.args[0])
        yield Replace(source, start, start, "(")
        yield Replace(source, end_of(call), end_of(call), f", {', '.join(added)})")
    elif token == "," and end[0] < end_of(call)[0]:
        indent = _indent_of(source, start_of([*call.args, *call.keywords][-1])[0]).decode()
        at = (end[0], len(source.lines[end[0] - 1].rstrip(b"\r\n")))
        yield Replace(source, at, at, "".join(f"\n{indent}{each}," for each in added))
    else:
        yield Replace(source, end, end, {"(": "", ",": " "}.get(token, ", ") + ", ".join(added))


def _set_keywords(source: Source, call: ast.Call, edits: Sequence[Keyword]) -> Iterator[Replace]:
    values = {each.name: each.value for each in edits}
    given = sorted([*call.args, *call.keywords], key=start_of)
    removed = {name for name, value in values.items() if value is None}
    kept = [each for each in given if getattr(each, "arg", None) not in removed]
    for at, each in enumerate(given):
        if each not in kept and kept and start_of(each) > start_of(kept[0]):
            yield Replace(source, end_of(given[at - 1]), end_of(each), "")
        elif each not in kept and kept:
            yield Replace(source, start_of(each), start_of(given[at + 1]), "")
        elif isinstance(each, ast.keyword) and each.arg in values:
            yield replace_node(source, each.value, values.pop(each.arg) or "")
    added = [f"{name}={value}" for name, value in values.items() if value is not None]
    unpacked = [each.value for each in call.keywords if each.arg is None]
    if added and unpacked:
        # It may hold the keyword already.
        yield from surround(source, unpacked[-1], "dict(", f", {', '.join(added)})")
    elif added:
        yield from _appended(source, call, added)


def _replaced_lines(source: Source, edits: Sequence[Edit]) -> list[bytes]:
    """As many as before: one that was joined to the line above is empty."""
    replacements = [each for each in edits if isinstance(each, Replace)]
    keywords = [each for each in edits if isinstance(each, Keyword)]
    for call in dict.fromkeys(each.call for each in keywords):
        replacements += _set_keywords(source, call, [k for k in keywords if k.call is call])
    lines = list(source.lines)
    limit = (len(lines) + 1, 0)
    for each in sorted(replacements, key=lambda r: (r.start, r.end, r.level))[::-1]:
        (first, start), (last, end) = each.start, each.end
        if each.end > limit:
            raise source.refuse(first, "two changes would rewrite the same code")
        limit = each.start
        joined = lines[first - 1][:start] + each.text.encode() + lines[last - 1][end:]
        lines[first - 1 : last] = [joined] + [b""] * (last - first)
    return lines


def _require_own_lines(source: Source, statement: ast.stmt) -> None:
    (first, start), (last, end) = start_of(statement), end_of(statement)
    if source.lines[first - 1][:start].strip() or source.lines[last - 1][end:].strip()[:1] == b";":
        raise source.refuse(first, "the line holds several statements")


def _preamble(source: Source, edits: Sequence[Edit]) -> tuple[int, str]:
    """After which line it goes, and its text."""
    first = min((line for each in edits if (line := line_of(each))), default=len(source.lines))
    above = [each for each in source.tree.body if end_of(each)[0] < first]
    known = [each for each in above if isinstance(each, (ast.Import, ast.ImportFrom))]
    present = {
        f"import {alias.name}"
        for each in known
        if isinstance(each, ast.Import)
        for alias in each.names
        if alias.asname is None
    }
    texts = [each.text for each in edits if isinstance(each, Preamble) and each.text not in present]
    simple = sorted(each for each in texts if each.startswith("import "))
    simple += [each for each in texts if "\n" not in each and each not in simple]
    functions = [f"\n\n{each}\n" for each in texts if "\n" in each]
    docstring = above[:1] if ast.get_docstring(source.tree) else []
    body = source.tree.body[0]
    top = min(each.lineno for each in (body, *getattr(body, "decorator_list", ()))) - 1
    after = max((end_of(each)[0] for each in known or docstring), default=top)
    return after, "".join(f"{each}\n" for each in simple + functions)


def _lines_inside_strings(source: Source) -> set[int]:
    strings = (n for n in ast.walk(source.tree) if isinstance(n, (ast.Constant, ast.JoinedStr)))
    return {line for each in strings for line in range(each.lineno + 1, end_of(each)[0] + 1)}


def _edited_text(source: Source, edits: Sequence[Edit]) -> str:
    wraps = [each for each in edits if isinstance(each, Wrap)]
    has_tabs = any(line.startswith(b"\t") for line in source.lines)
    step = b"\t" if has_tabs else b"    "

    def indented(text: bytes, line: int, level: int, indent: bytes = b"") -> bytes:
        outer = [w for w in wraps if w.first.lineno <= line <= end_of(w.last)[0]]
        depth = sum(w.level < level or w.first.lineno < line < end_of(w.last)[0] for w in outer)
        lines = text.splitlines(keepends=True)
        return b"".join(indent + step * depth + each if each.strip() else each for each in lines)

    added = collections.defaultdict[tuple[int, bool], list[tuple[int, bytes]]](list)
    lines = _replaced_lines(source, edits)
    lines[-1] = lines[-1] and lines[-1].rstrip(b"\r\n") + b"\n"
    for each in edits:
        if isinstance(each, Wrap):
            _require_own_lines(source, each.last)
            each = Add(source, each.first, each.header, each.level)
        if isinstance(each, (Add, Remove)):
            _require_own_lines(source, each.statement)
        if isinstance(each, Remove):
            for line in range(each.statement.lineno, end_of(each.statement)[0] + 1):
                lines[line - 1] = b""
        elif isinstance(each, Add):
            line = line_of(each) or 0
            text = f"{each.text}\n".encode().replace(b"    ", step)
            text = indented(text, line, each.level, _indent_of(source, each.statement.lineno))
            added[line, each.is_after].append((-each.level if each.is_after else each.level, text))
    after, preamble = _preamble(source, edits)
    added[after + 1, False].append((-1, preamble.encode().replace(b"    ", step)))
    verbatim = _lines_inside_strings(source)
    result = b""
    for line, text in enumerate(lines, 1):
        parts = [part for _, part in sorted(added[line, False], key=lambda each: each[0])]
        parts.append(text if line in verbatim else indented(text, line, Level.EXPRESSION))
        parts += [part for _, part in sorted(added[line, True], key=lambda each: each[0])]
        result += b"".join(parts)
    if source.lines[0].endswith(b"\r\n"):
        result = result.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
    return result.decode()


def apply(edits: Iterable[Edit]) -> dict[Source, str]:
    """The new text of each file. Raises NotOffered."""
    by_file = collections.defaultdict[Source, list[Edit]](list)
    for each in dict.fromkeys(edits):
        by_file[each.source].append(each)
    texts = {source: _edited_text(source, own) for source, own in by_file.items()}
    for source, text in texts.items():
        try:
            source.parse(text)
        except SyntaxError:
            raise NotOffered(f"the edit would not be valid Python in {source.name}") from None
    return texts
