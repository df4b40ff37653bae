"""Users' patterns, matched in linear time: gitignore globs for paths, RE2 for text."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import re2
from pathspec import GitIgnoreSpec


@lru_cache(maxsize=2048)
def regex(pattern: str) -> Any:
    """A compiled RE2 pattern. Raises ValueError with the reason if it is not one."""
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        hint = "escape special characters with \\ (RE2 has no look-around or back-references)"
        raise ValueError(f"bad regular expression ({reason}); {hint}") from None


def _as_text(text: str) -> str:
    """RE2 refuses the lone surrogates that stand for bytes which are not UTF-8."""
    return text.encode(errors="replace").decode()


def search(pattern: str, text: str) -> bool:
    return regex(pattern).search(_as_text(text)) is not None


@lru_cache(maxsize=2048)
def _spec(globs: tuple[str, ...]) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(globs, backend="re2")


# One decision asks the same questions several times over, as its labels and answers settle.
@lru_cache(maxsize=2048)
def _matches(globs: tuple[str, ...], path: str) -> bool:
    return _spec(globs).match_file(_as_text(path))


def matches(globs: Sequence[str], path: str) -> bool:
    """Whether a list of gitignore patterns takes in a path. A later `!pattern` takes it out again."""
    return bool(globs) and _matches(tuple(globs), path)


def check_glob(glob: str) -> str:
    try:
        usable = any(pattern.include is not None for pattern in _spec((glob,)).patterns)
    except (ValueError, re2.error):
        usable = False
    if not usable:
        raise ValueError(f"bad path pattern `{glob}`; use gitignore syntax, such as `src/**` or `*.lock`")
    return glob


def _fits(wildcard: str, name: str) -> bool:
    if "*" not in wildcard:
        return wildcard == name
    first, *middle, last = wildcard.split("*")
    position = len(first)
    for piece in middle:
        if (position := name.find(piece, position)) < 0:
            return False
        position += len(piece)
    return name.startswith(first) and name[position:].endswith(last)


def name_matches(wildcards: Sequence[str], name: str) -> bool:
    """Whether a branch, label or repository name fits any of the patterns, in which * is any text."""
    return any(_fits(wildcard, name) for wildcard in wildcards)
