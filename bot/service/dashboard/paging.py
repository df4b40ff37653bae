"""Splitting a long list into pages."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

Item = TypeVar("Item")


@dataclass(frozen=True)
class Page:
    """One page of a list of `total` items. Pages are numbered from 1."""

    number: int
    last: int
    size: int
    total: int

    @classmethod
    def of(cls, wanted: int | None, total: int, size: int) -> Self:
        """Pick the wanted page. One past the end gives the last, since a queue shrinks while it is read."""
        last = max(1, -(-total // size))
        return cls(min(wanted or 1, last), last, size, total)

    @property
    def skip(self) -> int:
        return (self.number - 1) * self.size

    def cut_from(self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.skip : self.skip + self.size]
