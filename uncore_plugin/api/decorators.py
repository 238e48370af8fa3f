"""Puts a region around a function.

A generator or a coroutine is in its region only while it runs. Whatever runs while it is suspended is outside, so
regions nest properly however tasks interleave.
"""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import AbstractContextManager
from typing import Any

from uncore_plugin._errors import UsageError

Region = AbstractContextManager[None]


def decorate(region: Region, function: Any) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(decorate(region, function.__func__))
    if not callable(function) or isinstance(function, type):
        raise UsageError(f"a region can decorate a function or a method, and {function!r} is neither.")

    def plain(*arguments: Any, **keywords: Any) -> Any:
        with region:
            return function(*arguments, **keywords)

    def generator(*arguments: Any, **keywords: Any) -> Generator[Any, Any, Any]:
        return (yield from _steps(region, function(*arguments, **keywords)))

    async def coroutine(*arguments: Any, **keywords: Any) -> Any:
        return await _awaited(region, function(*arguments, **keywords))

    async def async_generator(*arguments: Any, **keywords: Any) -> AsyncGenerator[Any, Any]:
        inner = function(*arguments, **keywords)
        step = inner.asend(None)
        while True:
            try:
                item = await _awaited(region, step)
            except StopAsyncIteration:
                return
            try:
                step = inner.asend((yield item))
            except GeneratorExit:
                await _awaited(region, inner.aclose())
                raise
            except BaseException as error:
                step = inner.athrow(error)

    wrapper: Callable[..., Any] = plain
    if inspect.isgeneratorfunction(function):
        wrapper = generator
    elif inspect.iscoroutinefunction(function):
        wrapper = coroutine
    elif inspect.isasyncgenfunction(function):
        wrapper = async_generator
    return functools.wraps(function)(wrapper)


def _steps(region: Region, inner: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """`yield from inner`, with each resumption in the region."""
    resume: Callable[[Any], Any] = inner.send
    value = None
    while True:
        try:
            with region:
                item = resume(value)
        except StopIteration as stop:
            return stop.value
        try:
            resume, value = inner.send, (yield item)
        except GeneratorExit:
            with region:
                inner.close()
            raise
        except BaseException as error:
            resume, value = inner.throw, error


@types.coroutine
def _awaited(region: Region, awaitable: Awaitable[Any]) -> Generator[Any, Any, Any]:
    return (yield from _steps(region, awaitable.__await__()))
