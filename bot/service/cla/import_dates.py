"""Dates as other tools and spreadsheets spell them. A time with no zone is UTC."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Literal, NamedTuple

from dateutil import parser

Order = Literal["day-first", "month-first"]

_ISO_START = re.compile(r"\d{4}-|\d{8}($|T)")
_NUMERIC = re.compile(r"(\d{1,2})([/.-]) ?(\d{1,2})\2 ?(\d{4}|\d{2})(?![\d:]),?(.*)", re.ASCII)
_SPELLED_OUT = re.compile(r"\d{4}[/.-]\d{1,2}[/.-]\d|.*[A-Za-z]{3}", re.ASCII)
_YEAR = re.compile(r"(?<![\d:+])\d{4}(?!\d)|^\d{1,2}[ -][A-Za-z]{3,}[ -]\d\d\b")
_SPREADSHEET_DAYS = re.compile(r"[3-6]\d{4}([.,]\d+)?", re.ASCII)
_UNIX = re.compile(r"\d{10}(\d{3})?", re.ASCII)
_SPREADSHEET_START = datetime(1899, 12, 30, tzinfo=UTC)
_DEFAULTS = (datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 2, tzinfo=UTC))


class Moment(NamedTuple):
    """A time that was read from a file. `day_only` says that the file gave no time of day."""

    at: datetime
    day_only: bool

    @property
    def latest(self) -> datetime:
        return self.at + timedelta(days=1, seconds=-1) if self.day_only else self.at


class AmbiguousDate(ValueError):
    """The day and the month could be either way round."""


def order_shown_by(texts: Iterable[str]) -> Order | None:
    """Infer whether a file puts the day or the month first, from the dates that can be read only one way."""
    shown: set[Order] = set()
    for match in filter(None, map(_NUMERIC.fullmatch, texts)):
        first, second = int(match[1]), int(match[3])
        if (first > 12) != (second > 12):
            shown.add("day-first" if first > 12 else "month-first")
    return shown.pop() if len(shown) == 1 else None


def _year_first(match: re.Match[str], order: Order | None) -> str:
    first, second, year = int(match[1]), int(match[3]), match[4].rjust(3, "0").rjust(4, "2")
    if order is None and first != second and max(first, second) <= 12 and match[2] != ".":
        raise AmbiguousDate
    month_first = order == "month-first" or (order is None and second > 12)
    month, day = (first, second) if month_first else (second, first)
    datetime(int(year), month, day, tzinfo=UTC)  # dateutil would swap a month above 12 for the day
    return f"{year}-{month:02}-{day:02}{match[5]}"


def _zone(name: str | None, offset: int | None) -> int:
    if name and offset is None:
        raise ValueError(f"{name} names several zones")
    return offset or 0


def _in_words(text: str) -> datetime:
    # JavaScript writes GMT+0100 for an hour ahead, which dateutil reads as an hour behind.
    text = re.sub(r"(?:GMT|UTC)(?=[+-]\d)|\(.*\)$", "", text).replace(",", ", ")
    if not (_SPELLED_OUT.match(text) and _YEAR.search(text)):
        raise ValueError("no month or year")
    one, other = (parser.parse(text, default=default, tzinfos=_zone) for default in _DEFAULTS)
    if one != other:
        raise ValueError("a part of the date is missing")
    return one


def _in_iso(text: str) -> Moment:
    at = datetime.fromisoformat(text)
    return Moment(at.astimezone(UTC) if at.tzinfo else at.replace(tzinfo=UTC), len(text) <= 10)


@lru_cache(maxsize=8192)
def read_moment(text: str, order: Order | None) -> Moment:
    """Parse a date. Raises ValueError, or AmbiguousDate if day and month could be either way round."""
    if len(text) > 80:
        raise ValueError("too long")
    try:
        with suppress(ValueError):
            if _ISO_START.match(text):
                return _in_iso(text)
        if match := _SPREADSHEET_DAYS.fullmatch(text):
            seconds = round(float(text.replace(",", ".")) * 86400)
            return Moment(_SPREADSHEET_START + timedelta(seconds=seconds), not match[1])
        if _UNIX.fullmatch(text):
            return Moment(datetime.fromtimestamp(int(text[:10]), UTC), False)
        if match := _NUMERIC.fullmatch(text):
            text = _year_first(match, order)
            with suppress(ValueError):
                return _in_iso(text)
        return Moment(_in_words(text).astimezone(UTC), ":" not in text)
    except OverflowError as error:
        raise ValueError(str(error)) from None
