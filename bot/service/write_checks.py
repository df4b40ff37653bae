"""What the database is asked before each write to GitHub. Checks nest, and share one transaction."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar

from sqlalchemy import Connection

from bot.github.guards import before_writes
from bot.store.database import Database

# Is told the write, and gives what keeps it back. Raising that would undo what the check has stored.
Check = Callable[[Connection, str], Exception | None]
_CHECKS: ContextVar[tuple[Check, ...]] = ContextVar("write_checks", default=())


def _objection(connection: Connection, checks: tuple[Check, ...], write: str) -> Exception | None:
    return next(filter(None, (check(connection, write) for check in checks)), None)


@contextmanager
def checked(db: Database, check: Check) -> Iterator[None]:
    async def guard(write: str) -> None:
        if objection := await db.run(_objection, _CHECKS.get(), write):
            raise objection

    outer = _CHECKS.get()
    token = _CHECKS.set((*outer, check))
    try:
        with nullcontext() if outer else before_writes(guard):
            yield
    finally:
        _CHECKS.reset(token)
