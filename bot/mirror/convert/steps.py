"""Flattens a workflow's transformations, and reads those that act on files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from bot.mirror.convert import dynamic, globs
from bot.mirror.convert.calls import Call, ConversionReport, NoEquivalent


@dataclass(frozen=True)
class Step:
    """A transformation of files, with Copybara's paths and templates."""

    call: Call = field(compare=False)
    kind: Literal["move", "copy", "rename", "remove", "replace", "verify", "write"]
    before: str = ""
    after: str = ""
    paths: list[str] = field(default_factory=lambda: globs.ALL)
    options: dict[str, Any] = field(default_factory=dict)
    one_way: bool = field(default=False, compare=False)

    @property
    def inverse(self) -> "Step":
        return replace(self, before=self.after, after=self.before)


def _path(call: Call, path: str) -> str:
    names = [name for name in path.split("/") if name]
    if path.startswith("/") or {".", ".."}.intersection(names):
        raise NoEquivalent(call, f"needs a plain relative path, not `{path}`")
    return "/".join(names)


def _move(call: Call, findings: ConversionReport) -> Step:
    given = call.take(before=str, after=str, paths=None, overwrite=False)
    kind: Literal["move", "copy"] = "move" if call.name == "core.move" else "copy"
    before, after = _path(call, given.before), _path(call, given.after)
    paths, options = globs.translate(call, given.paths, findings), {"overwrite": given.overwrite}
    return Step(call, kind, before, after, paths, options)


def _rename(call: Call, findings: ConversionReport) -> Step:
    given = call.take(before=str, after=str, paths=None, overwrite=False, suffix=False)
    if "/" in given.before + given.after:
        raise NoEquivalent(call, "has no equivalent for a name with a folder in it; use core.move")
    paths, options = globs.translate(call, given.paths, findings), {"overwrite": given.overwrite}
    return Step(call, "rename", given.before, given.after, paths, options | {"suffix": given.suffix})


def _remove(call: Call, findings: ConversionReport) -> Step:
    return Step(call, "remove", paths=globs.translate(call, call.take(paths=list).paths, findings))


def _replace(call: Call, findings: ConversionReport) -> Step:
    flags = dict.fromkeys(("first_only", "multiline", "repeated_groups"), False)
    given = vars(call.take(before=str, after=str, regex_groups={}, paths=None, **flags, ignore=[]))
    call.texts([*given["regex_groups"].values(), *given["ignore"]])
    paths = globs.translate(call, given.pop("paths"), findings)
    return Step(call, "replace", given.pop("before"), given.pop("after"), paths, given)


def _verify(call: Call, findings: ConversionReport) -> Step:
    given = call.take("failure_message", regex=str, paths=None, verify_no_match=False, also_on_reversal=False)
    options = {"no_match" if given.verify_no_match else "match": given.regex}
    paths = globs.translate(call, given.paths, findings)
    return Step(call, "verify", paths=paths, options=options, one_way=not given.also_on_reversal)


def _write(call: Call, findings: ConversionReport) -> Step:
    given = call.take(path=Call, content=str)
    path = _path(call, given.path.take(path=str).path)
    return Step(call, "write", path, options={"text": given.content})


def _todo_steps(call: Call, findings: ConversionReport) -> list[Step]:
    """Spell out the modes of `core.todo_replace` that need no mapping."""
    given = call.take(tags=["TODO", "NOTE"], mapping={}, mode="MAP_OR_IGNORE", paths=None, default="")
    if given.mode not in ("SCRUB_NAMES", "USE_DEFAULT"):
        raise NoEquivalent(call, f"has no equivalent for the mode {given.mode}")
    paths = globs.translate(call, given.paths, findings)
    tag = f"(?:{'|'.join(map(re.escape, call.texts(given.tags)))}) ?"

    def rewrite(before: str, after: str, **groups: str) -> Step:
        options = {"regex_groups": {"tag": tag, **groups}, "first_only": False, "multiline": False}
        return Step(call, "replace", before, after, paths, options | {"ignore": []}, one_way=True)

    if given.mode == "SCRUB_NAMES":
        return [rewrite("${tag}(${names})", "${tag}", names=r"[^)]*[^\x00-\x20)][^)]*")]
    # Copybara leaves `TODO()` alone, drops an item of several words, and keeps the spaces around the next.
    words, space, name = r"[^,)]*[^ \t,)][ \t]+[^ \t,)][^,)]*", r"[ \t]*", r"[^ \t,)]*"
    before = "${tag}(${dropped}${a}${name}${b}${rest})"
    after = "${tag}(${a}" + given.default.replace("$", "$$") + "${b})"
    forms = [(f"(?:{words},)+", name, "(?:,[^)]*)?"), ("", name, ",[^)]*"), ("", r"[^ \t,)]+", "")]
    return [
        # Several passes would read one tag inside another differently from Copybara's one.
        Step(call, "verify", paths=paths, options={"no_match": rf"{tag}\([^)\n]*{tag}\("}, one_way=True),
        rewrite("${tag}(${names})", "${tag}", names=f"{words}(?:,{words})*"),
        *(
            rewrite(before, after, dropped=one[0], name=one[1], rest=one[2], a=space, b=space)
            for one in forms
        ),
    ]


_READERS = {
    "core.move": _move,
    "core.copy": _move,
    "core.rename": _rename,
    "core.remove": _remove,
    "core.replace": _replace,
    "core.verify_match": _verify,
    "ctx.write_path": _write,
}


def _backwards(step: Step) -> Step | None:
    if step.kind == "verify":
        return None if step.one_way else step
    if step.kind == "copy":
        paths = [*globs.under(step.after, globs.ALL), globs.under(step.after, [""])[0].removesuffix("/")]
        return Step(step.call, "remove", paths=paths)
    if step.kind == "remove" or step.options.get("overwrite"):
        raise NoEquivalent(step.call, "cannot be reversed")
    return step.inverse


def _group(call: Call, backwards: bool, findings: ConversionReport) -> list[Step | Call]:
    given = call.take(transformations=list, reversal=None, name="", ignore_noop=None, noop_behavior=None)
    if not isinstance(given.reversal, list):
        return flatten(call, given.transformations, findings, backwards)
    lists = (given.transformations, given.reversal)
    # What cannot be translated in the other direction matters only if a workflow runs it.
    undone = flatten(call, lists[not backwards], ConversionReport())
    return [
        replace(one, one_way=one.inverse not in undone)
        if isinstance(one, Step) and one.kind == "replace"
        else one
        for one in flatten(call, lists[backwards], findings)
    ]


def _items(call: Call, backwards: bool, findings: ConversionReport) -> Iterator[Step | Call]:
    if call.name == "core.reverse":
        yield from flatten(call, call.args, findings, not backwards)
    elif call.name == "core.transform":
        yield from _group(call, backwards, findings)
    elif call.name == dynamic.FUNCTION:
        # Backwards, a function does nothing.
        for one in () if backwards else flatten(call, dynamic.effects(call), findings):
            yield replace(one, one_way=True) if isinstance(one, Step) else one
    elif call.name.startswith(("metadata.", "ctx.")) and call.name not in _READERS:
        if backwards and call.kwargs.get("reversible"):
            yield replace(call, name=f"{call.name}, reversed,")
        elif not backwards:
            yield call
    elif reader := _READERS.get(call.name):
        step = reader(call, findings)
        yield from filter(None, [_backwards(step) if backwards else step])
    elif call.name == "core.todo_replace" and not backwards:
        yield from _todo_steps(call, findings)
    elif call.name in ("patch.apply", "patch.quilt_apply"):
        raise NoEquivalent(call, "has no equivalent; in a vendored copy, `follow` keeps local edits instead")
    else:
        raise NoEquivalent(call)


def flatten(
    user: Call, values: list[Any], findings: ConversionReport, backwards: bool = False
) -> list[Step | Call]:
    """Return transformations in the order in which they run. Those of messages stay calls."""
    items: list[Step | Call] = []
    for value in values[::-1] if backwards else values:
        with findings.collecting():
            if not isinstance(value, Call):
                raise NoEquivalent(user, "has an item that is not a transformation")
            items += _items(value, backwards, findings)
    return items
