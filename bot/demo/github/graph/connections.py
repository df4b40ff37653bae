"""Paging by cursor."""

import base64
import json
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from bot.demo.github.errors import Json

T = TypeVar("T")
MAX_PAGE = 100


class Failure(Exception):
    """An entry of `errors`, with GitHub's `type`."""

    def __init__(self, type: str, message: str) -> None:
        super().__init__(message)
        self.type = type


def _cursor(key: list[int]) -> str:
    return base64.b64encode(json.dumps(key).encode()).decode()


def _key(cursor: str) -> list[int]:
    try:
        return [int(part) for part in json.loads(base64.b64decode(cursor, validate=True))]
    except (ValueError, TypeError):
        raise Failure(
            "INVALID_CURSOR_ARGUMENTS", f"`{cursor}` does not appear to be a valid cursor."
        ) from None


def connection(
    items: Sequence[T],
    shape: Callable[[T], Any],
    page: Json,
    key: Callable[[T], list[int]] | None = None,
    total: int | None = None,
) -> Json:
    """Return one page of `items`. With `key`, they are sorted and cursors survive changes to the list."""
    first, last = page.get("first"), page.get("last")
    if first is not None and last is not None:
        raise Failure("INVALID_PAGINATION", "Passing both `first` and `last` to paginate is not supported.")
    size = last if first is None else first
    if size is not None and not 1 <= size <= MAX_PAGE:
        raise Failure(
            "EXCESSIVE_PAGINATION", f"Requesting {size} records is outside the limit of 1 to {MAX_PAGE}."
        )
    keyed = sorted(
        ((key(item) if key else [index], item) for index, item in enumerate(items)), key=lambda pair: pair[0]
    )
    start, end = 0, len(keyed)
    if "after" in page:
        after = _key(page["after"])
        start = sum(each <= after for each, _ in keyed)
    if "before" in page:
        before = _key(page["before"])
        end = sum(each < before for each, _ in keyed)
    start, end = (max(start, end - last), end) if last else (start, min(end, start + (first or 0)))

    def shown() -> list[tuple[list[int], T]]:
        # Only a bare `totalCount` may be asked for without a page size.
        if size is None:
            raise Failure(
                "MISSING_PAGINATION_BOUNDARIES", "You must provide a `first` or `last` value to paginate."
            )
        return keyed[start:end]

    def page_info() -> Json:
        ends: list[str | None] = [_cursor(each) for each, _ in shown()[:1] + shown()[-1:]]
        ends = ends or [None, None]
        return {
            "hasPreviousPage": start > 0,
            "hasNextPage": end < len(keyed),
            "startCursor": ends[0],
            "endCursor": ends[1],
        }

    return {
        "totalCount": len(keyed) if total is None else total,
        "pageCount": end - start,
        "nodes": lambda: [shape(item) for _, item in shown()],
        "edges": lambda: [{"cursor": _cursor(each), "node": shape(item)} for each, item in shown()],
        "pageInfo": page_info,
    }
