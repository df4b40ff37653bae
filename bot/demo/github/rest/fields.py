"""Reads a request's JSON, and refuses what GitHub's schemas refuse."""

from collections.abc import Collection
from typing import Any, TypeVar

from bot.demo.github.errors import Json, malformed

T = TypeVar("T")
_KINDS: dict[type, str] = {
    str: "a string",
    int: "an integer",
    bool: "a boolean",
    list: "an array",
    dict: "an object",
}


class Fields:
    def __init__(self, values: Any) -> None:
        if values is not None and not isinstance(values, dict):
            raise malformed(f"{values!r} is not an object.")
        self.values: Json = values or {}

    def get(self, name: str, kind: type[T], nullable: bool = False) -> T | None:
        value = self.values.get(name)
        if name not in self.values or (value is None and nullable):
            return None
        if type(value) is not kind:
            raise malformed(f"For 'properties/{name}', {value!r} is not {_KINDS[kind]}.")
        return value

    def require(self, name: str, kind: type[T]) -> T:
        value = self.get(name, kind)
        if value is None:
            raise malformed(f'"{name}" wasn\'t supplied.')
        return value

    def text(self, name: str, limit: int) -> str | None:
        value = self.get(name, str)
        if value and len(value) > limit:
            raise malformed(
                f"For 'properties/{name}', only {limit} characters are allowed; {len(value)} were supplied."
            )
        return value

    def choice(self, name: str, choices: Collection[str], required: bool = False) -> str:
        """One of `choices`, or an empty string if the field was left out."""
        value = self.require(name, str) if required else self.get(name, str)
        if value is not None and value not in choices:
            raise malformed(f"For 'properties/{name}', {value} is not a member of {list(choices)}.")
        return value or ""

    def each(self, name: str, kind: type[T], limit: int | None = None) -> list[T]:
        items = self.get(name, list) or []
        if limit is not None and len(items) > limit:
            raise malformed(f"No more than {limit} items are allowed; {len(items)} were supplied.")
        return [Fields({name: item}).require(name, kind) for item in items]
