"""Quotes a line of Python together with the statement that it belongs to."""

from __future__ import annotations

import contextlib
import functools
import re
import tokenize
from collections.abc import Sequence

_LONGEST_QUOTE = 110
_SECRET = (
    r"""(token|secret|passw(or)?d|key|auth)["']?\s*[=:]\s*b?["']|://[^/\s]+@|["']\w{32,}["']"""
)
_NO_CODE = (tokenize.NL, tokenize.COMMENT, tokenize.INDENT, tokenize.DEDENT)


def may_hold_secret(code: str) -> bool:
    """Reports get pasted into public bug trackers."""
    return re.search(_SECRET, code, re.IGNORECASE) is not None


def _joined(lines: Sequence[str]) -> str:
    return re.sub(r"(?<=[(\[{]) |,? (?=[)\]}])", "", " ".join(filter(None, lines)))


@functools.lru_cache(maxsize=16)
def quotes_of(source: str) -> list[str]:
    """One for each line. It is empty if the statement may hold a secret."""
    lines = source.split("\n")
    quotes = ["" if may_hold_secret(line) else line.strip() for line in lines]
    first = 0
    # A cell may have lines that are not Python. Those after them are quoted singly.
    with contextlib.suppress(tokenize.TokenError, SyntaxError, ValueError):
        for token in tokenize.generate_tokens((f"{line}\n" for line in list(lines)).__next__):
            row = token.start[0]
            if token.type == tokenize.COMMENT:
                lines[row - 1] = lines[row - 1][: token.start[1]]
            elif token.type == tokenize.NEWLINE:
                if 0 < first < row:
                    quotes[first - 1 : row] = _quote_statement(lines[first - 1 : row])
                first = 0
            elif token.type not in _NO_CODE:
                first = first or row
    return quotes


def _quote_statement(lines: Sequence[str]) -> list[str]:
    parts = [line.strip().removesuffix("\\").rstrip() for line in lines]
    whole = _joined(parts)
    if may_hold_secret(whole):
        return [""] * len(parts)
    if len(whole) <= _LONGEST_QUOTE:
        return [whole] * len(parts)
    return [f"{whole[:_LONGEST_QUOTE]} ...", *(f"{parts[0]} ... {part}" for part in parts[1:])]


def quote_of(source: str, line: int | None) -> str:
    quotes = quotes_of(source)
    return quotes[line - 1] if line and line <= len(quotes) else ""
