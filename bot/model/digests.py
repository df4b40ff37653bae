"""Computes the hashes for ids that are stored or sent to GitHub, which no release may change.

Only plain values are hashed, so renaming a class or adding a field to it cannot change an id.
"""

import hashlib
from collections.abc import Mapping, Sequence
from typing import TypeAlias

Plain: TypeAlias = "str | bytes | float | Tagged | Sequence[Plain] | Mapping[str, Plain] | None"


class Tagged:
    """Named values to hash. The tag, the names and their order are a stored format: never change them."""

    def __init__(self, tag: str, /, **values: Plain) -> None:
        self.tag, self.values = tag, values

    def __repr__(self) -> str:
        return f"{self.tag}({', '.join(f'{name}={value!r}' for name, value in self.values.items())})"


def _require_plain(value: object) -> None:
    """Refuse a value that is not plain.

    Subclasses count, as an enum or named tuple prints its class's name.
    """
    if isinstance(value, Tagged):
        value = value.values
    if type(value) is dict:
        value = list(value.items())
    if type(value) is tuple or type(value) is list:
        for item in value:
            _require_plain(item)
    elif value is not None and type(value) not in (str, bytes, int, float, bool):
        raise TypeError(f"cannot hash a {type(value).__name__} for a stored id; give its values")


def stable_hash(value: Plain) -> str:
    """Return the SHA-256 of a plain value, in hexadecimal."""
    _require_plain(value)
    return hashlib.sha256(repr(value).encode()).hexdigest()


def digest(*parts: Plain) -> str:
    """Return a short id made of these values, the same in every release."""
    return stable_hash(parts)[:24]
