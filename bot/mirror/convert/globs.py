"""Turns Copybara's glob values into lists in which the last match decides, and `!` makes an exception."""

import posixpath
import re
from functools import reduce
from typing import Any

from bot.config.mirror.copybara_globs import check_copybara_glob, fixed_start, inside, literal
from bot.mirror.convert.calls import Call, ConversionReport, NoEquivalent

ALL = ["**"]


def _included(globs: list[str]) -> list[str]:
    return [glob for glob in globs if not glob.startswith("!")]


def _excepted(globs: list[str]) -> list[str]:
    return [glob[1:] for glob in globs if glob.startswith("!")]


def _plain(glob: str) -> str:
    return re.sub(r"^!", r"\\!", glob)


def flipped(globs: list[str]) -> list[str]:
    return [glob[1:] if glob.startswith("!") else f"!{glob}" for glob in globs]


def _may_overlap(first: str, second: str) -> bool:
    shallow, deep = sorted((first, second), key=lambda glob: glob.count("/"))
    if "**" not in shallow and "{" not in deep and shallow.count("/") < deep.count("/"):
        return False
    starts = sorted(map(fixed_start, (first, second)), key=len)
    ends = sorted((re.split(r"[*?\]}\\]", glob)[-1] for glob in (first, second)), key=len)
    return starts[1].startswith(starts[0]) and ends[1].endswith(ends[0])


def _narrowed(globs: list[str]) -> list[str]:
    """Confine the exceptions to the folder in which they matter."""
    return under(folder := common_folder(globs), within(folder, globs))


def _union(call: Call, first: list[str], second: list[str]) -> list[str]:
    """Join two lists so that the exceptions of the later one take nothing from the earlier one."""
    for a, b in ((first, second), (second, first), (first, _narrowed(second)), (second, _narrowed(first))):
        if not any(_may_overlap(kept, cut) for kept in _included(a) for cut in _excepted(b)):
            return a + b
    cuts = flipped(_excepted(first))
    if all(one == _included(one) + cuts for one in (first, second)):
        return _included(first + second) + cuts
    raise NoEquivalent(call, "adds globs whose `exclude` lists reach into each other; write them as one glob")


def _written(call: Call, patterns: list[Any], findings: ConversionReport) -> list[str]:
    """Translate the items of `glob`'s lists."""
    if not all(isinstance(pattern, str) for pattern in patterns):
        return translate(call, patterns, findings)
    globs = []
    for pattern in patterns:
        if pattern.endswith("/"):
            findings.note(call, f"has `{pattern}`, which matches no file. Did you mean `{pattern}**`?")
            continue
        try:
            globs.append(check_copybara_glob(_plain(pattern)))
        except ValueError as error:
            raise NoEquivalent(call, f"has a {error}") from None
    return globs


def _term(user: Call, term: Any, findings: ConversionReport) -> list[str]:
    if isinstance(term, str):
        return [_plain(literal(term))]
    if isinstance(term, Call) and term.name == "glob":
        given = term.take(include=list, exclude=[])
        kept, cut = (_written(term, patterns, findings) for patterns in (given.include, given.exclude))
    elif isinstance(term, Call) and term.name == "-":
        kept, cut = (translate(user, side, findings) for side in term.args)
    else:
        raise NoEquivalent(user, "needs a glob")
    if _excepted(cut):
        raise NoEquivalent(user, "subtracts a glob that has an `exclude`; write the two as one glob")
    return kept + flipped(cut)


def translate(user: Call, value: Any, findings: ConversionReport) -> list[str]:
    """Translate an argument of `user`: a sum of globs, a list of paths, or None for all files."""
    if value is None:
        return ALL
    terms = [_term(user, term, findings) for term in (value if isinstance(value, list) else [None])]
    return reduce(lambda first, second: _union(user, first, second), terms, list[str]())


def common_folder(globs: list[str]) -> str:
    """Return the deepest folder that holds every matching file."""
    return posixpath.commonpath([posixpath.dirname(fixed_start(glob)) for glob in _included(globs)] or [""])


def _tidy(globs: list[str]) -> list[str]:
    """Drop the globs that can decide nothing."""
    start = max((index for index, glob in enumerate(globs) if glob in ("**", "!**")), default=0)
    kept = list(dict.fromkeys(reversed(globs[start:])))[::-1]
    while kept and kept[0].startswith("!"):
        del kept[0]
    return kept


def within(folder: str, globs: list[str]) -> list[str]:
    """Make globs start at a folder. The result is empty if they match nothing there."""
    signed = (("!" * glob.startswith("!"), glob.removeprefix("!")) for glob in globs)
    return _tidy([sign + _plain(rest) for sign, glob in signed for rest in inside(folder, glob)])


def under(folder: str, globs: list[str]) -> list[str]:
    """Make globs that start at a folder start at the top."""
    start = _plain(literal(folder)) + "/" if folder else ""
    return [f"!{start}{glob[1:]}" if glob.startswith("!") else start + glob for glob in globs]


def complement(globs: list[str]) -> list[str]:
    return _tidy(ALL + flipped(globs))
