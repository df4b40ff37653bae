"""Reads the rule file's lists of paths: gitignore syntax, plus the glob forms of workflow files."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from pydantic import ValidationInfo

from bot.config.loader.glob_expansion import MAX_PATTERNS, across_folders, alternatives
from bot.config.loader.patterns import check_glob

MAX_ADDED = 5000
EVERY_FILE = frozenset({"*", "**", "**/*"})
_LONGEST = 1000
_LIST = "is several patterns in one text; give each as its own item, as in [a, b]"
_MISTAKES = {
    r"""\n|^\[.*,.*\]$|(?<!\\)[,;](?![^\[]*\])|(\*|/|\*\.\w+) +\S*(\*|/$)""": _LIST,
    r"""^(["']).*\1$""": "has quotes inside its quotes; remove one pair",
    r"^\^|\$$|\\\.|\||\.\+|\(\?": "looks like a regular expression; write a path, as in `src/**/*.py`",
    r"[@+*?]\(": "is an extended glob, which is not read; write alternatives as {a,b}",
    r"\\[\w*]": "has a backslash; separate folders with /, and write a literal star as [*]",
    r"(^|/)\.\.\.(/|$)": "has `...`; write ** for everything in a folder",
    r"^\.?/*$": 'names no file; write "*" for every file',
    r"(^|/)\.\.(/|$)|/\.(/|$)|//|^~/": "is not a plain path; start at the top of the repository",
    r"(^|/)\[+\.*[a-z]{2}\w*\]+([/.]|$)": "has brackets, which match one letter; write \\[ and \\]",
}


def _sign_and_body(glob: str) -> tuple[str, str]:
    # In gitignore syntax, a trailing space counts only if it is escaped.
    glob = glob.lstrip() if glob.endswith("\\ ") else glob.strip()
    return ("!", glob[1:].lstrip()) if glob.startswith("!") else ("", glob)


def _choices(body: str) -> list[str]:
    """Expand a pattern's braces, and any `**` inside a name."""
    if len(body) > _LONGEST:
        raise ValueError(f"it is over {_LONGEST:,} characters long; split it")
    choices = (re.sub(r"^\./", "/", one) for one in (alternatives(body) if "," in body else [body]))
    crossing = (each for one in choices for each in (across_folders(one) if "/" in one else [one]))
    if len(found := list(islice(crossing, MAX_PATTERNS + 1))) > MAX_PATTERNS:
        raise ValueError(f"it stands for more than {MAX_PATTERNS} patterns; split it")
    return found


def _readings(glob: str) -> list[str]:
    """Translate one written pattern into gitignore patterns with the same meaning."""
    sign, body = _sign_and_body(glob)
    found = [body] if "{" in body else []  # Braces can be part of a name.
    try:
        for choice in _choices(body):
            found.append(choice)
            if sign and re.search(r"/$|(^|/)\.?[^/*.]+$", choice):
                # Exclude the folder's contents too, or git would keep a file that an earlier pattern names.
                found.append(f"{'' if '/' in choice.rstrip('/') else '**/'}{choice.rstrip('/')}/**")
        return [check_glob(sign + re.sub(r"^(?=[!#])", r"\\", one)) for one in dict.fromkeys(found)]
    except ValueError:
        return [glob]  # `mistake` reports it.


def as_gitignore(globs: Sequence[str], info: ValidationInfo) -> tuple[str, ...]:
    """Translate a list into gitignore patterns. The number added is limited for the file as a whole."""
    file, patterns = info.context or {}, list[str]()
    for glob in globs:
        if file.get("added_patterns", 0) > MAX_ADDED:
            raise ValueError(f"the file's braces stand for more than {MAX_ADDED:,} patterns; use fewer")
        patterns += (readings := _readings(glob))
        file["added_patterns"] = file.get("added_patterns", 0) + len(readings) - 1
    return tuple(patterns)


def or_all_but(globs: tuple[str, ...]) -> tuple[str, ...]:
    """If a list has only exclusions, put `*` first, so that it matches every other file."""
    return ("*", *globs) if globs and all(glob.startswith("!") for glob in globs) else globs


def mistake(glob: str) -> str | None:
    """Explain why a pattern would not match what it seems to, and suggest a fix. None if it is fine."""
    try:
        choices = _choices(_sign_and_body(glob)[1])
    except ValueError as error:
        return f"cannot be read: {error}"
    if re.search(r"\{\w+\.\.\w+\}", glob):
        return "has a range in braces; write it as [1-3], or list its members as {1,2,3}"
    if re.search(r"\.\{\w+\}", glob):
        return "has braces around one choice; remove them"
    found = (advice for sign, advice in _MISTAKES.items() for choice in choices if re.search(sign, choice))
    return next(found, None)


def order_mistakes(globs: Sequence[str], all_but: bool) -> Iterator[tuple[int, str]]:
    """Find exclusions that remove nothing or everything. `all_but` allows a list of only exclusions."""
    signed = [_sign_and_body(glob) for glob in globs]
    included = [body for sign, body in signed if not sign]
    if signed and signed[0][0] and included:
        yield 0, 'excludes nothing, as no pattern comes before it; move it down, or put "*" first'
    elif signed and not included and not all_but:
        yield 0, 'excludes nothing from this list; remove the `!`, or put "*" first for all other files'
    elif included and signed[-1][0] and (signed[-1][1] in EVERY_FILE or set(included) == {signed[-1][1]}):
        yield len(signed) - 1, "takes out all that the list takes in; remove it, or narrow it"
