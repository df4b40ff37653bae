"""What every transform of a file's text shares: its lines, its private text, and the reasons to refuse it."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import re2


class Untransformable(ValueError):
    """A file cannot be transformed safely: for example, a marker lacks its partner."""


class Irreversible(ValueError):
    """An edit has no internal form."""


class Unplaced(Irreversible):
    """An edit leaves private text with no proven place, so a person has to choose one."""


class PrivateText(NamedTuple):
    """Text that only the internal side has, with the public text on each side of it."""

    text: bytes
    before: bytes
    after: bytes


def survives(old: Sequence[PrivateText], new: Sequence[PrivateText]) -> bool:
    """Tell whether all the old private text is in the new, in order, each part beside an old neighbour."""
    rest = iter(new)
    return all(
        any(now.text == was.text and (now.before == was.before or now.after == was.after) for now in rest)
        for was in old
    )


def is_binary(content: bytes) -> bool:
    return b"\0" in content[:8000]


def lines_of(content: bytes) -> list[bytes]:
    """Split into lines, keeping their ends. As in git, only a line feed ends a line."""
    return re.findall(rb"[^\n]*\n|[^\n]+", content)


def bytes_pattern(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    return re2.compile(pattern.encode(), options)
