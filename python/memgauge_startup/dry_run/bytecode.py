"""Describes CPython's instructions in the same terms for every version, for `ValueTrace`."""

from __future__ import annotations

import dis
import enum
import sys
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple


class Kind(enum.IntEnum):
    OTHER = 0
    CALL = 1
    OPERATION = 2
    ATTRIBUTE = 3
    NEXT_ITEM = 4
    STORE_ITEM = 5
    STORE_NAME = 6
    LOAD_NAME = 7
    BRANCH = 8


class Row(NamedTuple):
    """The fields of `Instruction` in src/cpython/value_bytecode.hpp."""

    kind: int
    depth: int
    inputs: int
    name: str | None
    passes_with: bool | None
    failure: int | None
    loop_exit: int | None
    is_in_try: bool
    spreads_arguments: bool
    is_prefix: bool = False
    follows_prefix: bool = False


_JUMPS = frozenset(dis.hasjrel + dis.hasjabs)
_RAISES = ("RAISE_VARARGS", "RERAISE")
_RETURNS = ("RETURN_VALUE", "RETURN_CONST")
_OPERATIONS = ("BINARY_", "INPLACE_", "UNARY_", "COMPARE_OP", "CONTAINS_OP", "TO_BOOL")
_CONTAINERS = ("BUILD_LIST", "BUILD_TUPLE")
_PLACES = ("FAST", "NAME", "GLOBAL", "DEREF", "ATTR")


def _always_jumps(instruction: dis.Instruction) -> bool:
    return instruction.opname.startswith("JUMP_") and "IF" not in instruction.opname


def _is_branch(instruction: dis.Instruction) -> bool:
    return "IF_TRUE" in instruction.opname or "IF_FALSE" in instruction.opname


def _effect(instruction: dis.Instruction, jumps: bool = False) -> int:
    if instruction.opname == "RETURN_GENERATOR":  # 3.12 leaves out what it pushes.
        return 1
    return dis.stack_effect(instruction.opcode, instruction.arg, jump=jumps)


def _classify(instruction: dis.Instruction) -> tuple[Kind, int]:
    """Its kind, and how many items on top of the stack it uses."""
    name = instruction.opname
    action, _, place = name.partition("_")
    if _is_branch(instruction):
        return Kind.BRANCH, 1
    if name == "PRECALL":  # In 3.11 it may make the call itself.
        return Kind.CALL, 0
    if name == "CALL":
        return Kind.CALL, (instruction.arg or 0) + 2
    if name.startswith(("CALL_FUNCTION", "CALL_METHOD", "CALL_KW")):
        return Kind.CALL, 1 - _effect(instruction)
    if name.startswith(_OPERATIONS + _CONTAINERS):
        return Kind.OPERATION, 1 - _effect(instruction)
    if name == "DUP_TOP" or (name, instruction.arg) == ("COPY", 1):
        return Kind.OPERATION, 1
    if name == "FOR_ITER":
        return Kind.NEXT_ITEM, 1
    if name in ("STORE_SUBSCR", "STORE_SLICE"):
        return Kind.STORE_ITEM, -_effect(instruction)
    if action == "STORE" and place.startswith(_PLACES):
        return Kind.STORE_NAME, 2 if place == "ATTR" else 1
    if name == "LOAD_ATTR":
        return (Kind.ATTRIBUTE, 1) if _effect(instruction) == 0 else (Kind.OTHER, 0)
    return Kind.LOAD_NAME if action == "LOAD" and place.startswith(_PLACES) else Kind.OTHER, 0


class _Flow:
    def __init__(self, code: CodeType) -> None:
        bytecode = dis.Bytecode(code)
        self.at = {instruction.offset: instruction for instruction in bytecode}
        self.after = dict(zip(self.at, list(self.at)[1:], strict=False))
        self.depths: dict[int, int] = {}
        self._find_depths(0, 0)
        # Before the exception handlers are added: their jumps back are no loops.
        ends = {
            each.argval: offset
            for offset in sorted(self.depths)
            if (each := self.at[offset]).opcode in _JUMPS and each.argval <= offset
        }
        self.loops = sorted((range(start, end + 1) for start, end in ends.items()), key=len)
        self.handlers = getattr(bytecode, "exception_entries", ())
        for handler in self.handlers:
            self._find_depths(handler.target, handler.depth + handler.lasti + 1)

    def _find_depths(self, start: int, depth: int) -> None:
        waiting = [(start, depth)]
        while waiting:
            offset, depth = waiting.pop()
            if offset not in self.depths:
                self.depths[offset] = depth
                for following, jumps in self._ways_on(offset):
                    waiting.append((following, depth + _effect(self.at[offset], jumps)))

    def _ways_on(self, offset: int) -> Iterator[tuple[int, bool]]:
        instruction = self.at[offset]
        if instruction.opcode in _JUMPS:
            yield instruction.argval, True
        if not _always_jumps(instruction) and instruction.opname not in _RAISES + _RETURNS:
            yield self.after[offset], False

    def _straight_from(self, offset: int) -> Iterator[dis.Instruction]:
        """Up to the next choice, return or raise."""
        for _ in self.at:
            yield self.at[offset]
            ways = list(self._ways_on(offset))
            if len(ways) != 1:
                return
            offset = ways[0][0]

    def check_at(self, offset: int) -> tuple[bool, int] | None:
        """If this is, or leads to, a branch that may raise: what passes, and where failure goes."""
        if not _is_branch(self.at[offset]):
            skipped = ("TO_BOOL", "EXTENDED_ARG", "CALL" * (self.at[offset].opname == "PRECALL"))
            offset = self.after[offset]
            while self.at[offset].opname in skipped:
                offset = self.after[offset]
        for following, jumps in self._ways_on(offset) if _is_branch(self.at[offset]) else ():
            if any(each.opname == "RAISE_VARARGS" for each in self._straight_from(following)):
                return jumps != ("IF_TRUE" in self.at[offset].opname), following
        return None

    def is_in_try(self, offset: int) -> bool:
        """Not counting `with`, `finally` and a clause for Ctrl-C."""
        for _ in self.handlers:
            handler = next(
                (each for each in self.handlers if each.start <= offset < each.end), None
            )
            if handler is None:
                break
            offset = handler.target
            start = list(self._straight_from(offset))
            is_bare = [each.opname for each in start[:2]] == ["PUSH_EXC_INFO", "POP_TOP"]
            is_clause = is_bare or any(each.opname == "CHECK_EXC_MATCH" for each in start)
            if is_clause and start[1].argval != "KeyboardInterrupt":
                return True
        return False

    def only_exits(self) -> dict[int, int]:
        """For each branch that is the only way out of its loop, where it goes to leave."""
        found: dict[int, int] = {}
        for loop in self.loops:
            exits = [
                (offset, following)
                for offset in loop
                if offset in self.depths and len(ways := list(self._ways_on(offset))) > 1
                for following, _ in ways
                if self._leaves(loop, following)
            ]
            if len(exits) == 1:
                found.update(exits)
        return found

    def _leaves(self, loop: range, offset: int) -> bool:
        *_, last = self._straight_from(offset)
        return last.opname in _RETURNS or (last.offset not in loop and last.opname not in _RAISES)


def decode(code: CodeType) -> dict[int, Row]:
    flow = _Flow(code)
    exits = flow.only_exits()
    rows: dict[int, Row] = {}
    for offset in sorted(flow.depths, reverse=True):
        instruction = flow.at[offset]
        if instruction.opname == "EXTENDED_ARG":
            # Depending on the version, a trace sees the prefix alone, or both.
            prefixed = rows[flow.after[offset]]
            rows[flow.after[offset]] = prefixed._replace(follows_prefix=True)
            rows[offset] = prefixed._replace(is_prefix=True)
            continue
        kind, inputs = _classify(instruction)
        name = instruction.argval
        if isinstance(name, tuple) and kind in (Kind.STORE_NAME, Kind.LOAD_NAME):  # Two in one.
            name = name[0 if kind == Kind.STORE_NAME else 1]
        check = flow.check_at(offset) if kind in (Kind.CALL, Kind.OPERATION, Kind.BRANCH) else None
        rows[offset] = Row(
            int(kind),
            flow.depths[offset],
            inputs,
            sys.intern(name) if type(name) is str else None,
            check[0] if check else None,
            check[1] if check else None,
            exits.get(offset),
            flow.is_in_try(offset),
            instruction.opname == "CALL_FUNCTION_EX",
        )
    return rows
