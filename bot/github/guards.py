"""Checks that run before every write to GitHub, whichever client makes it."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Is told the method and the path, and raises to keep the write from being sent.
Guard = Callable[[str], Awaitable[None]]
# Not a parameter: clients are shared and gidgethub passes nothing on, and no write may skip its guards.
_guards: ContextVar[tuple[Guard, ...]] = ContextVar("guards", default=())


@contextmanager
def before_writes(guard: Guard) -> Iterator[None]:
    """Holds for this task, and for those that it starts meanwhile. Guards nest, and all are asked."""
    token = _guards.set((*_guards.get(), guard))
    try:
        yield
    finally:
        _guards.reset(token)


async def ask(write: str) -> None:
    for guard in _guards.get():
        await guard(write)
