"""Reads globs exactly as Copybara does, which gitignore syntax cannot express.

A glob starts at the top and must match a file's whole path. `*` and `?` stay within a name, and `**` stands
for any text, so `**/BUILD` needs a folder before it. `*` therefore means the top folder's files, where in
gitignore syntax it means everything.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

import re2

from bot.config.loader.patterns import regex, search
from bot.config.mirror.globs import Globs

_CLASS = r"\[!?[^\]/]+\]"
_TOKEN = re.compile(rf"\*\*|\\.|{_CLASS}|\{{(?:\\.|{_CLASS}|[^{{}}])*\}}|.", re.DOTALL)
_WILDCARDS = {"**": ".*", "*": "[^/]*", "?": "[^/]"}


def _choices(group: str) -> list[str]:
    """Split `{a,b}` at its commas."""
    choices = [""]
    for token in _TOKEN.findall(group[1:-1]):
        choices[-1:] = [choices[-1], ""] if token == "," else [choices[-1] + token]
    return choices


def _class_pattern(token: str) -> str:
    negated = token.startswith("[!")
    members = "".join(char if char == "-" else re2.escape(char) for char in token[1 + negated : -1])
    return f"[^/{members}]" if negated else f"[{members}]"


def _pattern(glob: str) -> str:
    parts = []
    for token in _TOKEN.findall(glob):
        if token in ("[", "{", "\\"):
            raise ValueError(f"`{token}` is not closed, or braces are nested")
        if token.startswith("{"):
            parts.append(f"(?:{'|'.join(map(_pattern, _choices(token)))})")
        elif token.startswith("["):
            parts.append(_class_pattern(token))
        else:
            parts.append(_WILDCARDS.get(token) or re2.escape(token[-1]))
    return "".join(parts)


def check_copybara_glob(glob: str) -> str:
    """Return the glob, or raise ValueError if it is malformed, or can match no file."""
    try:
        if {"", ".", ".."}.intersection(glob.removeprefix("!").split("/")):
            raise ValueError("write a file as `a/b`, and a folder as `a/**`")
        regex(_pattern(glob))
    except ValueError as error:
        raise ValueError(f"bad path pattern `{glob}` for `glob_syntax: copybara`: {error}") from None
    return glob


def literal(path: str) -> str:
    """Return the glob that matches only this path."""
    return re.sub(r"[*?\[{}]", r"[\g<0>]", path)


def fixed_start(glob: str) -> str:
    """Return the text that every matching path starts with."""
    return re.split(r"[*?\[{\\]", glob)[0]


def _after(glob: str, char: str) -> Iterator[str]:
    """Yield the globs that are left of this one once it has matched a character."""
    if not (found := _TOKEN.match(glob)):
        return
    token, rest = found[0], glob[found.end() :]
    if token.startswith("{"):
        for choice in _choices(token):
            # Two stars that meet across a brace are not `**`.
            joins_stars = choice.endswith("*") and rest.startswith("*")
            yield from _after(f"{choice}{{}}{rest}" if joins_stars else choice + rest, char)
    elif token in ("*", "**"):
        yield from [glob] * (token == "**" or char != "/")
        yield from _after(rest, char)
    elif search(f"(?s)^{_pattern(token)}$", char):
        yield rest


def inside(folder: str, glob: str) -> list[str]:
    """Return the globs that match, starting at a folder, what this one matches inside that folder."""
    globs = [glob]
    for char in f"{folder}/" if folder else "":
        globs = list(dict.fromkeys(rest for one in globs for rest in _after(one, char)))
    return [one for one in globs if one and not one.startswith("/")]


class CopybaraGlobs(Globs):
    """A list of such globs. The last one that matches decides, and `!glob` makes an exception."""

    def __init__(self, written: Sequence[str]) -> None:
        self.rooted = []
        self._runs = [
            (not excepts, f"(?s)^(?:{'|'.join(_pattern(glob.removeprefix('!')) for glob in run)})$")
            for excepts, run in groupby(reversed(written), lambda glob: glob.startswith("!"))
        ]

    def __bool__(self) -> bool:
        return bool(self._runs)

    def match(self, path: str) -> bool:
        return next((verdict for verdict, pattern in self._runs if search(pattern, path)), False)
