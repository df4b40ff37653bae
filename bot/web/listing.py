"""A list's filters and its page, as the address has them."""

import re
from dataclasses import dataclass
from urllib.parse import urlencode

from aiohttp import web

from bot.text.escape import one_line


class Address:
    """Reads the named parameters, and makes links that differ from this page's in a few."""

    def __init__(self, request: web.Request, *names: str) -> None:
        self._values = {name: one_line(request.query.get(name, ""), 150) for name in names}

    def __getitem__(self, name: str) -> str:
        return self._values[name]

    def number(self, name: str) -> int | None:
        return int(self[name]) if re.fullmatch("[0-9]{1,18}", self[name]) else None

    def link(self, **changes: object) -> str:
        """A change of filter starts from the first page."""
        values = self._values | {"page": "", "before": ""} | changes
        return "?" + urlencode({name: value for name, value in values.items() if value})


@dataclass(frozen=True)
class Paging:
    skip: int
    size: int
    words: str
    previous: str | None
    next: str | None

    @classmethod
    def of(cls, address: Address, total: int, size: int) -> "Paging":
        """A page past the end is the last, as a queue shrinks while it is read."""
        last = max(1, -(-total // size))
        page = min(address.number("page") or 1, last)
        skip = (page - 1) * size
        return cls(
            skip,
            size,
            f"{skip + 1:,} to {min(total, skip + size):,} of {total:,}",
            address.link(page=page - 1) if page > 1 else None,
            address.link(page=page + 1) if page < last else None,
        )
