"""Amounts of memory and disk, written with a unit."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainSerializer, WithJsonSchema

MIB = 1 << 20
GIB = 1 << 30
_SIZE = re.compile(r"(\d{1,16}(?:\.\d+)?) *(?:([kmgt])(i?)b?|b)", re.ASCII)


def _bytes(value: Any) -> int:
    if isinstance(value, int):
        return value
    match = _SIZE.fullmatch(str(value).strip().lower())
    count = (
        int(float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " ")) if match else 0
    )
    if not 0 < count < 1 << 50:
        raise ValueError(f"`{value}` is not a size; give a unit, as in 512Mi or 16Gi")
    return count


def spelled(count: int) -> str:
    """Format a number of bytes with a unit that Kubernetes accepts, such as `16Gi`."""
    for unit, size in (("Gi", GIB), ("Mi", MIB), ("Ki", 1024), ("G", 10**9), ("M", 10**6), ("k", 1000)):
        if count % size == 0 and count // size < 100_000:
            return f"{count // size}{unit}"
    return str(count)


Size = Annotated[
    int,
    BeforeValidator(_bytes),
    PlainSerializer(lambda count: f"{count}B", when_used="json"),
    WithJsonSchema({"type": "string", "format": "size-with-unit"}),
]
