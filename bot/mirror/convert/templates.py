"""Translates `core.replace` into a `strip`, a two-way `replace` or a one-way `rewrite`."""

import re
from typing import Any

from bot.config.loader.patterns import regex
from bot.mirror.convert.calls import NoEquivalent
from bot.mirror.convert.steps import Step

_DOLLAR = re.compile(r"\$(?:\$|\{([A-Za-z]\w*)\}|(?P<stray>))")
_MARKER = r"([A-Za-z][\w:-]*)"
# How nearly every Copybara file removes the lines from one marker to another.
_BLOCK = re.compile(
    rf"(?:\(\?m\))?\^\.\*{_MARKER}(?:\[\\w\\W\]|\[\\s\\S\]|\(\.\|\\n\))\*\?{_MARKER}\.\*\$?(?:\\n|\n)"
)


def _parts(step: Step, template: str) -> list[str]:
    """Split a template into texts, at the even places, and the names of groups between them."""
    parts, done = [""], 0
    for found in _DOLLAR.finditer(template):
        if found["stray"] is not None:
            raise NoEquivalent(step.call, "has a `$` that is neither `$$` nor `${name}`")
        if found[1] and found[1] not in step.options["regex_groups"]:
            raise NoEquivalent(step.call, f"uses `{found[0]}`, which `regex_groups` lacks")
        parts[-1] += template[done : found.start()] + "$" * (not found[1])
        parts += [found[1], ""] if found[1] else []
        done = found.end()
    parts[-1] += template[done:]
    return parts


def _escaped(text: str) -> str:
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text).replace("\n", r"\n")


def _joined(parts: list[str], dollar: str) -> str:
    return "".join(f"${{{part}}}" if i % 2 else part.replace("$", dollar) for i, part in enumerate(parts))


def _is_two_way(step: Step, before: list[str], after: list[str]) -> bool:
    options, texts = step.options, "\0".join(before[::2] + after[::2])
    if step.one_way or options["first_only"] or options["ignore"] or not any(before[::2]):
        return False
    if len(before) == 1:
        return True
    # With groups, a `replace` works line by line unless its text has a line feed.
    same_span = options["multiline"] == ("\n" in "".join(before[::2]))
    return same_span and sorted(before[1::2]) == sorted(after[1::2]) and "${" not in texts


def _rewrite(step: Step, before: list[str], after: list[str]) -> dict[str, Any]:
    options, pattern = step.options, ""
    for index, part in enumerate(before):
        if index % 2 == 0:
            pattern += _escaped(part)
        elif part in after[1::2]:
            pattern += f"(?P<{part}>{options['regex_groups'][part]})"
        else:
            form = "{}" if before == ["", part, ""] else "(?:{})"
            pattern += form.format(options["regex_groups"][part])
    rest = {"by_line": not options["multiline"], **{key: options[key] for key in ("first_only", "ignore")}}
    return {"pattern": pattern, "to": _joined(after, "$$"), **{key: one for key, one in rest.items() if one}}


def translate(step: Step) -> tuple[str, dict[str, Any]] | None:
    """Return the kind of transform and its settings, or None if the step can never change a file."""
    before, after, options = _parts(step, step.before), _parts(step, step.after), step.options
    groups = {name: options["regex_groups"][name] for name in before[1::2]}
    if len(groups) < len(before[1::2]):
        raise NoEquivalent(step.call, "has no equivalent for a group that `before` repeats")
    if not set(after[1::2]).issubset(groups):
        raise NoEquivalent(step.call, "has a group in `after` that `before` lacks")
    try:
        list(map(regex, [*groups.values(), *options["ignore"]]))
    except ValueError as error:
        raise NoEquivalent(step.call, f"has a {error}") from None
    if not options["multiline"] and "\n" in "".join(before[::2]):
        return None
    if _is_two_way(step, before, after):
        texts = {"internal": _joined(before, "$"), "public": _joined(after, "$")}
        return "replace", texts | ({"groups": groups} if groups else {})
    rewrite = _rewrite(step, before, after)
    block = _BLOCK.fullmatch(rewrite["pattern"])
    if (
        block
        and len(rewrite) == 2
        and not rewrite["to"]
        and block[1] not in block[2]
        and block[2] not in block[1]
    ):
        return "strip", {"begin": block[1], "end": block[2]}
    return "rewrite", rewrite
