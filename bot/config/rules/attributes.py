"""Finds the files that .gitattributes marks as `linguist-generated`."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache

import re2

from bot.config.loader.patterns import search
from bot.model.pulls import ChangedFile

_NAME = ".gitattributes"
_LINE = re.compile(r'\s*(?:"((?:\\.|[^"\\])*)"|(\S+))(.*)')
_PIECE = re.compile(r"(?:^|(?<=/))\*\*(?:/|$)|\*+|\[!?\]?[^\]]*\]|\\.|.", re.DOTALL)
_SETTINGS = {
    "linguist-generated": True,
    "linguist-generated=true": True,
    "linguist-generated=false": False,
    "-linguist-generated": False,
    "!linguist-generated": False,
}


def _piece(piece: str) -> str:
    if piece.startswith("[") and len(piece) > 2:
        return "[^" + piece[2:] if piece[1] == "!" else piece
    wild = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    return str(wild.get(piece) or ("[^/]*" if piece[0] == "*" else re2.escape(piece[-1])))


@lru_cache(maxsize=256)
def _marks(content: bytes) -> list[tuple[str, bool]]:
    """Parse a .gitattributes file into regular expressions, each with whether it means generated.

    Unlike in .gitignore, a pattern that matches a folder does not match the files in it.
    """
    marks = []
    for line in content.decode("utf-8-sig", "replace").splitlines():
        if not (match := _LINE.match(line)) or (pattern := match[1] or match[2] or "#")[0] in "#!":
            continue
        if settings := [_SETTINGS[word] for word in match[3].split() if word in _SETTINGS]:
            start = "" if "/" in pattern else "(?:.*/)?"
            body = "".join(map(_piece, _PIECE.findall(pattern.removeprefix("/"))))
            try:
                search(expression := f"(?s)^{start}{body}$", "")
            except ValueError:
                continue
            marks.append((expression, settings[-1]))
    return marks


def _folders(path: str) -> list[str]:
    """The folders above a path, deepest first, each with its closing slash."""
    return [path[: index + 1] for index in range(len(path) - 1, -1, -1) if path[index] == "/"] + [""]


def attribute_paths(files: Iterable[ChangedFile]) -> list[str]:
    """List the paths of all .gitattributes files that could apply to these files."""
    return sorted({folder + _NAME for file in files for folder in _folders(file.path)})


def mark_generated(
    files: Iterable[ChangedFile], attributes: Mapping[str, bytes | None]
) -> tuple[ChangedFile, ...]:
    def generated(path: str) -> bool:
        for folder in _folders(path):
            for expression, value in reversed(_marks(attributes.get(folder + _NAME) or b"")):
                if search(expression, path[len(folder) :]):
                    return value
        return False

    return tuple(replace(file, generated=generated(file.path)) for file in files)
