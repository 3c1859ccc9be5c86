"""Recursion for graphs and expressions that are deeper than Python's stack."""

from collections.abc import Generator
from typing import Any, TypeVar, cast

_Result = TypeVar("_Result")
Task = Generator[Any, Any, _Result]


def finish(task: Task[_Result]) -> _Result:
    """A task yields a subtask, and is sent its result."""
    stack: list[Task[Any]] = [task]
    result: Any = None
    while stack:
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as stop:
            stack.pop()
            result = stop.value
    return cast(_Result, result)
