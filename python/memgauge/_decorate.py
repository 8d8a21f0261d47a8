"""Wraps each kind of function so that a context covers its work, not just its call."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager, aclosing
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def measured(function: Function, context: Callable[[], AbstractContextManager[Any]]) -> Function:
    def plain(*args: Any, **kwargs: Any) -> Any:
        with context():
            return function(*args, **kwargs)

    # While a generator is suspended, the memory is its consumer's.
    def generator(*args: Any, **kwargs: Any) -> Any:
        items = function(*args, **kwargs)
        resume, argument = items.send, None
        while True:
            try:
                with context():
                    item = [resume(argument)]
            except StopIteration as stop:
                return stop.value
            try:
                resume, argument = items.send, (yield item.pop())  # Keeps no tensor alive.
            except BaseException as error:
                resume, argument = items.throw, error

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        with context():
            return await function(*args, **kwargs)

    async def async_generator(*args: Any, **kwargs: Any) -> Any:
        async with aclosing(function(*args, **kwargs)) as items:
            while True:
                try:
                    with context():
                        item = [await anext(items)]
                except StopAsyncIteration:
                    return
                yield item.pop()

    if inspect.isclass(function):
        raise TypeError("a stage decorates functions, not classes; put it on a method")
    wrapper: Callable[..., Any] = plain
    if inspect.isgeneratorfunction(function):
        wrapper = generator
    elif inspect.iscoroutinefunction(function):
        wrapper = coroutine
    elif inspect.isasyncgenfunction(function):
        wrapper = async_generator
    return cast(Function, functools.wraps(function)(wrapper))
