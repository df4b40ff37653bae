"""Matches users' patterns in linear time: gitignore globs for paths, and RE2 for text."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import re2
from pathspec import GitIgnoreSpec


@lru_cache(maxsize=2048)
def regex(pattern: str) -> Any:
    """Compile an RE2 pattern. Raises ValueError, with the reason, if it is invalid."""
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        hint = "escape special characters with \\ (RE2 has no look-around or back-references)"
        raise ValueError(f"bad regular expression ({reason}); {hint}") from None


def _as_text(text: str) -> str:
    """Replace lone surrogates, which stand for bytes that are not UTF-8 and which RE2 refuses."""
    return text.encode(errors="replace").decode()


def search(pattern: str, text: str) -> bool:
    return regex(pattern).search(_as_text(text)) is not None


@lru_cache(maxsize=2048)
def _spec(globs: tuple[str, ...]) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(globs, backend="re2")


# Cached, because one decision matches the same paths several times.
@lru_cache(maxsize=2048)
def _matches(globs: tuple[str, ...], path: str) -> bool:
    return _spec(globs).match_file(_as_text(path))


def matches(globs: Sequence[str], path: str) -> bool:
    """Whether a path matches a list of gitignore patterns. A later `!pattern` excludes it again."""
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
    """Whether a branch, label or repository name matches any pattern, where `*` is any text."""
    return any(_fits(wildcard, name) for wildcard in wildcards)
