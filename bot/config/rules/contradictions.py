"""Finds conditions that contradict themselves. It catches only plain cases, and never a valid one."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

from bot.config.loader.path_lists import EVERY_FILE
from bot.config.loader.patterns import name_matches
from bot.config.rules.conditions import Condition

# Every pair of parts is compared, so skip a very large condition.
_MAX_CHARACTERS = 4000

# One key of a condition, with its value. The value of `not` is a list of parts that must not all be true.
Part = tuple[str, Any]
_FLAGS = ("draft", "fork", "first_time")


def _parts(when: Condition) -> Iterator[Part]:
    """Flatten a condition into the parts that must all be true."""
    for key in ("labels", "base", "head", "author", "team", "title", "body", "size", "age", *_FLAGS):
        if (value := getattr(when, key)) is not None:
            yield key, [name.lower() for name in value] if key in ("labels", "author") else value
    for key in ("paths", "only_paths"):
        if (globs := getattr(when, key)) is not None:
            yield key, (globs, when.exclude_paths)
    yield from (("checks", name) for name in when.checks or ())
    for inner in when.all:
        yield from _parts(inner)
    if when.any is not None:
        yield "any", [list(_parts(inner)) for inner in when.any]
    if when.not_:
        yield from _negated(list(_parts(when.not_)))


def _negated(parts: list[Part]) -> Iterator[Part]:
    match parts:
        case [(key, value)] if key in _FLAGS:
            yield key, not value
        case [("not", inner)]:
            yield from inner
        case [("any", choices)]:
            for choice in choices:
                yield from _negated(choice)
        case _:
            yield "not", parts


def _is_narrower(key: str, given: Any, wanted: Any) -> bool:
    """Whether `key: given` implies `key: wanted`."""
    if key in ("labels", "base", "head", "author", "team"):
        return all(name_matches(wanted, name) for name in given)
    if key == "size":
        below = wanted.max is None or (given.max is not None and given.max <= wanted.max)
        return bool(wanted.min <= given.min and below)
    return bool(given >= wanted if key == "age" else given == wanted)


def _follows(known: Sequence[Part], part: Part) -> bool:
    key, wanted = part
    if key == "any" and any(all(_follows(known, one) for one in choice) for choice in wanted):
        return True
    return any(other == key and _is_narrower(key, given, wanted) for other, given in known)


def _exclude_each_other(key: str, first: Any, second: Any) -> bool:
    if key == "size":
        ends = [one.max for one in (first, second) if one.max is not None]
        return bool(ends) and max(first.min, second.min) > min(ends)
    if key in ("author", "base", "head"):
        return any(
            not any("*" in name or name_matches(others, name) for name in names)
            for names, others in ((first, second), (second, first))
        )
    return key in _FLAGS and first != second


def _clash(parts: Sequence[Part]) -> str | None:
    for (key, first), (other, second) in combinations(parts, 2):
        if key == other and _exclude_each_other(key, first, second):
            return f"both `{key}` conditions cannot be true at once; to ask for either, use `any`"
    for key, value in parts:
        if key == "not" and not value:
            return "its `not` is empty; put a condition in it"
        if key == "not" and all(_follows(parts, one) for one in value):
            return f"`not` rules out the `{value[0][0]}` that it asks for; drop one, or narrow the `not`"
        if key in ("paths", "only_paths"):
            globs, overlooked = map(set, value)
            none_kept = not any(glob.startswith("!") for glob in overlooked)
            if globs and none_kept and (globs <= overlooked or overlooked & EVERY_FILE):
                return f"`exclude_paths` leaves out all that `{key}` names; narrow it"
        if key == "any" and value:
            others = [one for one in parts if one[0] != "any"]
            if all(found := [_clash([*others, *choice]) for choice in value]):
                return found[0]
    return None


def why_never(when: Condition, drafts: bool = True) -> str | None:
    """Explain why a condition can never be true, and suggest a fix. None if it can be true.

    `drafts=False` is for a rule that never acts on a draft.
    """
    if len(when.model_dump_json(exclude_defaults=True)) > _MAX_CHARACTERS:
        return None
    parts = list(_parts(when))
    if (found := _clash(parts)) is None and not drafts and ("draft", True) in parts:
        return "this rule never acts on a draft; remove `draft`"
    return found
