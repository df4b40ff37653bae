"""Translates a workflow's `on` into triggers and conditions."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from bot.config.adopt.reading import Settings, Untranslatable, flag, items, pairs, text, texts
from bot.config.loader.document import Node
from bot.config.rules.labeler import as_rule_paths

_PATHS = ("paths", "paths-ignore")
_EACH_PUSH = {"opened", "synchronize"}
_KNOWN = ("pull_request", "push", "schedule", "workflow_dispatch", "workflow_call", "merge_group")


@dataclass
class Starts:
    """When a workflow's jobs run."""

    keys: Settings = field(default_factory=dict)
    schedules: list[str] = field(default_factory=list)
    inputs: Settings = field(default_factory=dict)
    differences: list[str] = field(default_factory=list)


def events_of(workflow: Node) -> Mapping[str, Node]:
    on = workflow.child("on")
    if on and isinstance(on.value, Mapping):
        return on.value
    return {text(item): Node(None, item.place) for item in items(on)}


def stops_at_slash(pattern: str) -> bool:
    return "*" in pattern.replace("**", "")


def _ref_patterns(node: Node, differences: list[str]) -> list[str]:
    for pattern in texts(node):
        if re.search(r"^!|[?+\[\\]", pattern):
            raise Untranslatable(node, f"`{pattern}` is more than a name with `*`")
        if stops_at_slash(pattern):
            differences.append(f"`{pattern}` now also matches names with more slashes")
    return [pattern.replace("**", "*") for pattern in texts(node)]


def _changed_files(node: Node, ignored: bool) -> Settings:
    globs = texts(node)
    # In a workflow, ? and + repeat the character before them.
    if odd := next((glob for glob in globs if re.search(r"[?+{\\]|^\.?/|/$", glob.lstrip("!"))), None):
        raise Untranslatable(node, f"`{odd}` would match other files here")
    signs = "".join("!" if glob.startswith("!") else "+" for glob in globs)
    if not re.fullmatch(r"\++" if ignored else r"\++!*", signs):
        raise Untranslatable(node, "its paths depend on the order of their exclusions")
    # `**.py` reaches into folders. `src/**.py` is read the same way in a rule file.
    globs = [re.sub(r"(^!?|/)\*\*(?=[^/*])", r"\1**/*", glob) for glob in globs]
    if odd := next((glob for glob in globs if re.search(r"[^/!]\*\*", glob)), None):
        raise Untranslatable(node, f"`{odd}` would match other files here")
    try:
        named = as_rule_paths(*(glob for glob in globs if not glob.startswith("!")))
        excluded = as_rule_paths(*(glob[1:] for glob in globs if glob.startswith("!")))
    except ValueError as error:
        raise Untranslatable(node, str(error)) from None
    if ignored:
        return {"paths": ["*"], "exclude_paths": named}
    return {"paths": named} | ({"exclude_paths": excluded} if excluded else {})


def pull_condition(event: Node, differences: list[str]) -> Settings:
    """Return the condition for the pull requests at whose every push a `pull_request` event fires."""
    keys = pairs(event, ("types", "branches", "branches-ignore", *_PATHS))
    if "types" in keys:
        types = set(texts(keys["types"]))
        if not types >= _EACH_PUSH:
            raise Untranslatable(keys["types"], "it does not run at each push to a pull request")
        if others := sorted(types - _EACH_PUSH - {"reopened"}):
            differences.append(f"it does not run again on {', '.join(others)}")
    when: Settings = {}
    if "branches" in keys and (bases := _ref_patterns(keys["branches"], differences)) != ["*"]:
        when["base"] = bases
    if "branches-ignore" in keys:
        when["not"] = {"base": _ref_patterns(keys["branches-ignore"], differences)}
    for key in _PATHS:
        when |= _changed_files(keys[key], key == "paths-ignore") if key in keys else {}
    return when


def _add_push(event: Node, starts: Starts) -> list[str]:
    keys = pairs(event, ("branches", "tags", *_PATHS))
    refs = {key: _ref_patterns(keys[key], starts.differences) for key in ("branches", "tags") if key in keys}
    if keys.keys() & _PATHS:
        starts.differences.append("it runs after each landing, whatever the paths")
    if not refs:
        # `branches: "*"` would trust every branch with the job's caches and secrets.
        starts.differences.append("of pushes, only the default branch's start it; add `branches` or `tags`")
        return ["landed"]
    starts.keys |= refs
    return [{"branches": "landed", "tags": "tag"}[key] for key in refs]


def _input(node: Node) -> Settings:
    keys = pairs(node, ("description", "type", "default", "required", "options"))
    declared: Settings = {key: text(keys[key]) for key in ("type", "description", "default") if key in keys}
    declared |= {"options": texts(keys["options"])} if "options" in keys else {}
    return declared | ({"required": True} if flag(keys.get("required"), False) else {})


def starts_of(workflow: Node) -> Starts:
    events, starts, triggers = events_of(workflow), Starts(), []
    for name, event in events.items():
        if name not in _KNOWN:
            raise Untranslatable(event, f"the event `{name}` has no equivalent")
    if "pull_request" in events:
        triggers.append("pull_request")
        if when := pull_condition(events["pull_request"], starts.differences):
            starts.keys["when"] = when
    elif "merge_group" in events:
        triggers.append("queue")
    if "push" in events:
        triggers += _add_push(events["push"], starts)
    if "workflow_dispatch" in events:
        triggers.append("manual")
        declared = pairs(pairs(events["workflow_dispatch"], ["inputs"]).get("inputs"))
        starts.inputs = {name: _input(node) for name, node in declared.items()}
    starts.schedules = [text(pairs(entry, ["cron"]).get("cron")) for entry in items(events.get("schedule"))]
    if "workflow_call" in events:
        raise Untranslatable(events["workflow_call"], "other workflows call it")
    if not triggers and not starts.schedules:
        raise Untranslatable(workflow, "no event starts it")
    if starts.inputs and (starts.schedules or triggers != ["manual"]):
        starts.differences.append("other triggers get the inputs' defaults, not empty text")
    starts.keys = ({"triggers": triggers} if triggers else {}) | starts.keys
    return starts
