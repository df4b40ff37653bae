"""Matches paths against CODEOWNERS as GitHub does, which differs slightly from .gitignore."""

import re
from collections.abc import Mapping
from functools import lru_cache

import re2

from bot.config.loader.patterns import search

LOCATIONS = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")
MAX_BYTES = 3 * 1024 * 1024

_OWNER = re.compile(r"@[\w-]+(/[\w-][\w.-]*)?|[^@\s]+@[^@\s]+", re.ASCII)
_WORD = re.compile(r"(?:\\.|[^\s\\])+")
_PIECE = re.compile(r"\\.|.", re.DOTALL)


def _segment(segment: str) -> str:
    wild = {"*": "[^/]*", "?": "[^/]"}
    return "".join(wild.get(piece) or re2.escape(piece[-1]) for piece in _PIECE.findall(segment))


def _expression(pattern: str) -> str | None:
    unescaped = re.sub(r"\\.", "_", pattern)
    if (
        pattern.startswith(("!", "\\#"))
        or pattern == "/"
        or any(odd in unescaped for odd in ("[", "***", "//"))
    ):
        return None
    *folders, last = pattern.strip("/").split("/")
    start = "" if "/" in pattern.rstrip("/") else "(?:.*/)?"
    middle = "".join("(?:.*/)?" if folder == "**" else _segment(folder) + "/" for folder in folders)
    if last == "**":
        end = ".+/.+" if pattern.endswith("/") else ".+"
    elif pattern.endswith("/"):
        end = _segment(last) + "/.+"
    else:
        # `docs/*` matches only the folder's own files. Any other name also matches everything below it.
        end = _segment(last) + ("" if last == "*" else "(?:/.+)?")
    return f"(?s)^{start}{middle}{end}$"


def _words(text: str) -> list[list[str]]:
    lines = re.split(r"\r\n?|\n", text.removeprefix("\ufeff"))
    return [_WORD.findall(re.split(r"(?:^|\s)#", line, maxsplit=1)[0]) for line in lines]


def _valid_expression(words: list[str]) -> str | None:
    return _expression(words[0]) if all(map(_OWNER.fullmatch, words[1:])) else None


def validity(text: str) -> dict[int, bool]:
    """Tell for each line that has a rule, by its number, whether GitHub reads it."""
    return {number: bool(_valid_expression(words)) for number, words in enumerate(_words(text), 1) if words}


@lru_cache(maxsize=32)
def _lines(text: str) -> list[tuple[str, str, tuple[str, ...]]]:
    """Parse the valid lines, last first, into a literal for a quick test, an expression and the owners."""
    lines = []
    for words in reversed(_words(text)):
        if words and (expression := _valid_expression(words)):
            literal = max((part.strip("/") for part in re.split(r"[*?\\]", words[0])), key=len)
            lines.append((literal, expression, tuple(words[1:])))
    return lines


def owners_of(text: str, path: str) -> tuple[str, ...]:
    """Return the owners from the last line that matches, as written. Invalid lines are skipped."""
    lines = _lines(text)
    return next(
        (owners for literal, expression, owners in lines if literal in path and search(expression, path)), ()
    )


def choose(files: Mapping[str, bytes | None]) -> str:
    """Return the text that GitHub would use: the first file that exists, unless it is too large."""
    content = next((content for path in LOCATIONS if (content := files[path]) is not None), b"")
    return content.decode(errors="replace") if len(content) <= MAX_BYTES else ""
