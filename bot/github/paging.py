"""Reads GraphQL lists without mistaking a part for the whole, in pages that GitHub can deliver in time."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from bot.github.errors import TimedOut, Unavailable

Json = dict[str, Any]
Result = TypeVar("Result")

PAGE = 100
_SIZES = (PAGE, 25, 5)
_SUCCESSES_TO_GROW = 5


def whole_nodes(connection: Json | None) -> list[Json] | None:
    """Return the entries of one page, or None if GitHub has left out the page or any of them."""
    listed = connection.get("nodes") if connection else None
    if not connection or listed is None or not all(listed) or len(listed) < connection.get("pageCount", 0):
        return None
    return list(listed)


def nodes(connection: Json | None, what: str = "a list") -> list[Json]:
    """Return the entries of one page. Raises Unavailable if any is missing."""
    if (listed := whole_nodes(connection)) is None:
        raise Unavailable(f"GitHub left out a part of {what}")
    return listed


def all_nodes(connection: Json | None, what: str) -> list[Json]:
    """Return the entries of a list that always fits on one page, checked against its `totalCount`."""
    listed = nodes(connection, what)
    if connection and len(listed) < min(connection["totalCount"], PAGE):
        raise Unavailable(f"GitHub left out a part of {what}")
    return listed


def _cursor(connection: Json, has_more: str, name: str) -> str | None:
    info = connection.get("pageInfo")
    if not info or (info[has_more] and not info[name]):
        raise Unavailable("GitHub did not say where a list goes on")
    return str(info[name]) if info[has_more] else None


def next_cursor(connection: Json) -> str | None:
    return _cursor(connection, "hasNextPage", "endCursor")


def previous_cursor(connection: Json) -> str | None:
    return _cursor(connection, "hasPreviousPage", "startCursor")


class PageSize:
    """Chooses the size of pages for a series of queries: smaller after a timeout, and larger again later."""

    def __init__(self) -> None:
        self._step = 0
        self._successes = 0

    async def fit(self, query: Callable[[int], Awaitable[Result]]) -> Result:
        """Run a query with the present size, and with smaller ones for as long as it times out."""
        while True:
            try:
                result = await query(_SIZES[self._step])
            except TimedOut:
                if self._step == len(_SIZES) - 1:
                    raise
                self._step, self._successes = self._step + 1, 0
                continue
            self._successes += 1
            if self._step and self._successes >= _SUCCESSES_TO_GROW:
                self._step, self._successes = self._step - 1, 0
            return result
