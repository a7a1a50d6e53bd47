"""Wraps a function so that its own work is counted, even if it yields or awaits."""

import functools
import types
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager
from typing import Any

from ._errors import UsageError

Step = Callable[..., Any]
"""Calls its first argument with the rest, and counts meanwhile."""


def wrap(function: Callable[..., Any], begin_call: Callable[[bool], AbstractContextManager[Step]]) -> Any:
    """`begin_call` spans each call, and is told whether that is a coroutine's."""
    import inspect

    def plain(*args: Any, **kwargs: Any) -> Any:
        with begin_call(False) as step:
            return step(function, *args, **kwargs)

    def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        with begin_call(False) as step:
            return (yield from _drive(function(*args, **kwargs), step))

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        with begin_call(True) as step:
            return await _drive_coroutine(function(*args, **kwargs).__await__(), step)

    if inspect.isgeneratorfunction(function):
        return functools.wraps(function)(generator)
    if inspect.iscoroutinefunction(function):
        return functools.wraps(function)(coroutine)
    _require_plain(function)
    return functools.wraps(function)(plain)


def _require_plain(function: Callable[..., Any]) -> None:
    import inspect

    if not callable(function) or isinstance(function, type | staticmethod):
        raise TypeError(f"only a function can be measured, not {function!r}")
    inner = inspect.unwrap(function)
    if inspect.isasyncgenfunction(inner):
        raise UsageError(
            "an asynchronous generator cannot be measured\n  fix: decorate the coroutine that uses it"
        )
    if inspect.isgeneratorfunction(inner) or inspect.iscoroutinefunction(inner):
        raise UsageError(
            f"another decorator hides that `{inner.__name__}` yields or awaits\n"
            "  fix: put pmuon's directly above `def`"
        )


def _drive(inner: Generator[Any, Any, Any], step: Step) -> Generator[Any, Any, Any]:
    """`yield from inner`, with each resumption as a step."""
    method: Callable[[Any], Any] = inner.send
    sent = None
    while True:
        try:
            yielded = step(method, sent)
        except StopIteration as stop:
            return stop.value
        try:
            method, sent = inner.send, (yield yielded)
        except BaseException as error:
            method, sent = inner.throw, error


@types.coroutine
def _drive_coroutine(inner: Generator[Any, Any, Any], step: Step) -> Generator[Any, Any, Any]:
    return (yield from _drive(inner, step))
