"""Reads the mirror file's globs: gitignore syntax, plus the forms that Copybara's users write.

A glob that matches less than its writer meant could publish private files. So each form is either translated
into gitignore patterns or refused.
"""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from bot.config.loader.glob_expansion import MAX_PATTERNS, across_folders, alternatives
from bot.config.loader.patterns import check_glob, matches

_MISTAKES = {
    r"\\[\w*]": "separate folders with /, and write a literal star as [*]",
    r"^\^|\\\.|\|": "it is not a regular expression; write alternatives as {a,b}",
    r"(^|/)\.\.\.(/|$)": "write ** for everything in a folder",
    r"(^|/)\.\.(/|$)|/\.(/|$)|^\.?/*$|[^/]//": "give a plain path inside the mirrored folder",
    r"^//.*:|^glob\(": "give a path, not a Bazel label or call",
    r"^\s|[,;]\s|\*\.\w+[,;]|\*[,;]|\n.": "give each glob as its own item of a list, with no space before it",
}


class RootedGlob(NamedTuple):
    """A glob that seems to start at the repository's root, not at the mirrored folder."""

    written: str
    folder: str
    """The start of the glob, which names the mirrored folder."""
    rest: str


def _split_sign(glob: str) -> tuple[str, str]:
    return ("!", glob[1:]) if glob.startswith("!") else ("", glob)


def _rooted(glob: str, root: str) -> RootedGlob | None:
    names, parts = root.split("/"), glob.lstrip("/").split("/")
    if parts[0] == "**":
        parts = parts[1:]
        endings = [names[start:] for start in range(len(names))]
    else:
        endings = [names] if "/" in glob.rstrip("/") else []
    for ending in endings if root else ():
        start, rest = parts[: len(ending)], "/".join(parts[len(ending) :])
        fits = len(start) == len(ending) and "**" not in start and all(map(fnmatchcase, ending, start))
        # `**/widgets` alone is a name to look for anywhere.
        if fits and start[0] == ending[0] and (rest or not glob.startswith("**")):
            return RootedGlob(glob, "/".join(ending), rest or "**")
    return None


def _translated(glob: str, root: str) -> Iterator[str]:
    for choice in alternatives(glob):
        rooted = _rooted(choice, root)
        yield from across_folders(re.sub(r"^(\./|//)", "/", choice))
        if rooted:
            yield from across_folders(f"/{rooted.rest}")


def check_mirror_glob(glob: str) -> str:
    """Return the glob, or raise ValueError if it would not match what it seems to."""
    body = _split_sign(check_glob(glob))[1]
    try:
        if re.search(r"\{\w+\.\.\w+\}", body):
            raise ValueError("write a range as [1-3], or list its members as {1,2,3}")
        for number, pattern in enumerate(_translated(body, "")):
            if number == MAX_PATTERNS:
                raise ValueError(f"it stands for more than {MAX_PATTERNS} patterns; split it")
            check_glob(f"x/{pattern}")
        for choice in alternatives(body):
            for mistake, advice in _MISTAKES.items():
                if re.search(mistake, choice):
                    raise ValueError(advice)
    except ValueError as error:
        raise ValueError(f"bad path pattern `{glob}`: {error}") from None
    return glob


class Globs:
    """A list of globs. One that starts with `root`, the mirrored folder, also matches without it."""

    def __init__(self, written: Sequence[str], root: str = "") -> None:
        patterns: list[str] = []
        self.rooted: list[RootedGlob] = []
        for sign, body in map(_split_sign, written):
            # Braces can be part of a name, as in a project template, so also keep the glob as written.
            readings = dict.fromkeys([body, *_translated(body, root)])
            patterns += [sign + re.sub(r"^(?=[!#])", r"\\", reading) for reading in readings]
            self.rooted += filter(None, (_rooted(choice, root) for choice in alternatives(body)))
        self._patterns = tuple(patterns)

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def match(self, path: str) -> bool:
        # A line feed in a name would slip past the `.` in a compiled glob.
        return matches(self._patterns, path.replace("\n", "?"))
