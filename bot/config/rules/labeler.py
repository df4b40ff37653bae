"""Converts `.github/labeler.yml`, from actions/labeler 4 or 5, into label rules."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from bot.config.loader.document import parse
from bot.config.rules import never_matching
from bot.config.rules.schema import Rules
from bot.model.problems import InvalidFile, Problem

When = dict[str, Any]
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_PLAIN_BRANCH = re.compile(r"(\^?)((?:[\w/ -]|\\[./-]|\.\*)*)(\$?)")
# The labeler reads `**` as `*` unless it is a whole part of the path.
_STARS_IN_NAME = re.compile(r"(?<=[^/*])\*{2,}|\*{2,}(?=[^/*])")
# Everything in a folder, or one file's full name with its extension.
_NEEDS_NO_EXCLUSION = re.compile(r"\*\*(/\*)?$|/[\w-][\w.-]*\.[A-Za-z]{2,}$")
_MAX_GLOBS = 200


class _NoEquivalent(ValueError):
    pass


@dataclass(frozen=True)
class ConvertedLabels:
    labels: dict[str, dict[str, Any]]
    left_out: tuple[Problem, ...]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _join(word: str, parts: Iterable[When]) -> When:
    flat = [inner for part in parts for inner in (part[word] if list(part) == [word] else [part])]
    if not flat:
        raise _NoEquivalent("it has no conditions")
    if word == "any" and all(
        list(part) == ["paths"] and not any(g[0] == "!" for g in part["paths"]) for part in flat
    ):
        return {"paths": [glob for part in flat for glob in part["paths"]]}
    return flat[0] if len(flat) == 1 else {word: flat}


def _rooted(glob: str) -> list[str]:
    """Expand a labeler glob's braces, and anchor each result at the top of the repository."""
    if re.search(r"[?*+@!]\(", glob):
        raise _NoEquivalent(f"`{glob}` is an extended glob")
    if glob.startswith("/") or glob.endswith("/"):
        raise _NoEquivalent(f"the labeler matches no file with `{glob}`; write a folder as `name/**`")
    globs = [glob.removeprefix("./")]
    while match := _BRACES.search(globs[0]) or next(filter(None, map(_BRACES.search, globs)), None):
        globs.remove(whole := match.string)
        globs += [whole[: match.start()] + choice + whole[match.end() :] for choice in match[1].split(",")]
        if len(globs) > _MAX_GLOBS:
            raise _NoEquivalent(f"`{glob}` stands for more than {_MAX_GLOBS} patterns")
    globs = [_STARS_IN_NAME.sub("*", one) for one in globs]
    return [one if one.startswith("**/") else f"/{one}" for one in globs]


def as_rule_paths(*globs: str) -> list[str]:
    """Translate labeler globs into one list of gitignore patterns, which matches what any of them does.

    A gitignore pattern also takes in the contents of a folder that it matches, so those are excluded.
    """
    patterns = list(dict.fromkeys(pattern for glob in globs for pattern in _rooted(glob)))
    names = [one for one in patterns if not _NEEDS_NO_EXCLUSION.search(one)]
    # Repeating a pattern brings back the files that it matches by their own name, and no others.
    repeated = names if len(names) > 1 else [one for one in names if "**" in one]
    return [*names, *(f"!{one}/**" for one in names), *repeated, *(p for p in patterns if p not in names)]


def _some_file(globs: list[str]) -> When:
    """Build the condition that a single changed file matches all of the globs."""
    wanted = [glob for glob in globs if not glob.startswith("!")]
    if len(wanted) > 1:
        raise _NoEquivalent("it needs one file to match several globs")
    excluded = as_rule_paths(*(glob[1:] for glob in globs if glob.startswith("!")))
    return {"paths": as_rule_paths(wanted[0]) if wanted else ["*"]} | (
        {"exclude_paths": excluded} if excluded else {}
    )


def _every_file(glob: str) -> When:
    return (
        {"not": {"paths": as_rule_paths(glob[1:])}}
        if glob.startswith("!")
        else {"only_paths": as_rule_paths(glob)}
    )


_FILE_TESTS: dict[str, Callable[[list[str]], When]] = {
    "any-glob-to-any-file": lambda globs: _join("any", (_some_file([glob]) for glob in globs)),
    "all-globs-to-any-file": _some_file,
    "any-glob-to-all-files": lambda globs: _join("any", map(_every_file, globs)),
    "all-globs-to-all-files": lambda globs: _join("all", map(_every_file, globs)),
}


def _texts(value: Any) -> list[str]:
    if not all(isinstance(text, str) and text for text in _listed(value)):
        raise _NoEquivalent("a pattern is not text")
    return _listed(value)


def _branch(key: str, expression: str) -> When:
    if not (match := _PLAIN_BRANCH.fullmatch(expression)):
        raise _NoEquivalent(f"`{expression}` is more than a branch's name with wildcards")
    body = match[2].replace(".*", "*").replace("\\", "")
    return {key.partition("-")[0]: [("" if match[1] else "*") + body + ("" if match[3] else "*")]}


def _options(word: str, entries: Any) -> When:
    parts = []
    for entry in _listed(entries):
        for key, value in entry.items() if isinstance(entry, dict) else [(entry, None)]:
            if key == "changed-files":
                parts.append(_options(word, value))
            elif key in ("head-branch", "base-branch"):
                parts += [_branch(key, expression) for expression in _texts(value)]
            elif isinstance(key, str) and key in _FILE_TESTS:
                parts.append(_FILE_TESTS[key](_texts(value)))
            else:
                raise _NoEquivalent(f"`{key}` is not known")
    return _join(word, parts)


def _is_version_4(entry: Any) -> bool:
    lists = isinstance(entry, dict) and entry.keys() <= {"any", "all"}
    return isinstance(entry, str) or (
        lists and all(isinstance(g, str) for v in entry.values() for g in _listed(v))
    )


def _version_4(entry: str | dict[str, Any]) -> When:
    tests = {"any": _FILE_TESTS["all-globs-to-any-file"], "all": _FILE_TESTS["all-globs-to-all-files"]}
    lists = {"any": entry} if isinstance(entry, str) else entry
    return _join("all", (tests[word](_texts(globs)) for word, globs in lists.items()))


def _condition(entries: list[Any]) -> When:
    if all(map(_is_version_4, entries)):
        return _join("any", map(_version_4, entries))
    if not all(isinstance(entry, dict) for entry in entries):
        raise _NoEquivalent("it mixes the forms of versions 4 and 5")
    groups: list[tuple[str, list[Any]]] = []
    for key, value in (pair for entry in entries for pair in entry.items()):
        if key in ("any", "all"):
            groups.append((key, list(_listed(value))))
        elif earlier := [options for word, options in groups if word == "any"]:
            # The labeler adds a bare option to the first `any` before it.
            earlier[0].append({key: value})
        else:
            groups.append(("any", [{key: value}]))
    return _join("all", (_options(word, options) for word, options in groups))


def _check(settings: dict[str, Any]) -> None:
    """Refuse a converted rule that can never match, since it would make the whole rule file invalid."""
    written = parse(json.dumps(settings, ensure_ascii=False).encode(), "").root
    rules = Rules.model_validate(settings).located(written)
    for _, message in (*never_matching.mistakes(rules), *never_matching.contradictions(rules)):
        raise _NoEquivalent(message)


def convert_labeler(content: bytes, name: str) -> ConvertedLabels:
    """Convert a labeler file into label rules. A label with no exact equivalent is left out and reported."""
    document = parse(content, name)
    root = document.root
    if document.problems or not isinstance(root.value, Mapping | None):
        raise InvalidFile(document.problems or [Problem(root.place, "expected `label: patterns` pairs")])
    labels, left_out = {}, []
    for label, node in (root.value or {}).items():
        try:
            # Like the labeler by default, the bot then never takes the label off.
            rule = {"when": _condition(_listed(node.plain())), "keep": True}
            _check({"version": 1, "labels": {label: rule}})
            labels[label] = rule
        except (_NoEquivalent, ValidationError) as error:
            why = (
                error.errors()[0]["msg"].removeprefix("Value error, ")
                if isinstance(error, ValidationError)
                else error
            )
            left_out.append(Problem(node.key or node.place, f"`{label}` was not carried over: {why}"))
    return ConvertedLabels(labels, tuple(left_out))
