"""Runs database checks before each write to GitHub. Checks nest, and share one transaction."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

from sqlalchemy import Connection

from bot.github.guards import before_writes
from bot.store.database import Database

# A check returns the error that forbids a write. Raising it would roll back what the check has stored.
Check = Callable[[Connection, str], Exception | None]
# Not a parameter, for the same reason as in `bot.github.guards`: an outer check binds all inner writes.
_CHECKS: ContextVar[tuple[tuple[object, Check], ...]] = ContextVar("write_checks", default=())


def _objection(connection: Connection, checks: tuple[Check, ...], write: str) -> Exception | None:
    return next(filter(None, (check(connection, write) for check in checks)), None)


@contextmanager
def _using(checks: Iterable[tuple[object, Check]]) -> Iterator[None]:
    token = _CHECKS.set(tuple(checks))
    try:
        yield
    finally:
        _CHECKS.reset(token)


@contextmanager
def checked(db: Database, check: Check, name: object = None, implies: object = None) -> Iterator[None]:
    """Run `check` before each write in this block.

    It replaces an outer check whose name equals `implies`.
    """

    async def guard(write: str) -> None:
        if objection := await db.run(_objection, tuple(one for _, one in _CHECKS.get()), write):
            raise objection

    outer = _CHECKS.get()
    kept = (one for one in outer if implies is None or one[0] != implies)
    with _using([*kept, (name, check)]), nullcontext() if outer else before_writes(guard):
        yield


def without(name: object) -> AbstractContextManager[None]:
    """In this block, the outer check of that name is skipped. All the others still run."""
    return _using(one for one in _CHECKS.get() if one[0] != name)
