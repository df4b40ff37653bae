"""Runs guards before every write to GitHub, whichever client makes it."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# A guard is given the method and the path, and raises to keep the write from being sent.
Guard = Callable[[str], Awaitable[None]]
# This is a context variable and not a parameter, because clients are shared, gidgethub forwards no arguments,
# and no write may skip its guards.
_guards: ContextVar[tuple[Guard, ...]] = ContextVar("guards", default=())


@contextmanager
def before_writes(guard: Guard) -> Iterator[None]:
    """Run `guard` before each write of this task, and of the tasks that it starts inside the block.

    Guards nest, and all of them run.
    """
    token = _guards.set((*_guards.get(), guard))
    try:
        yield
    finally:
        _guards.reset(token)


async def ask(write: str) -> None:
    for guard in _guards.get():
        await guard(write)
