"""Reads what a dynamic transform did when the interpreter ran it without a change to look at.

Such a run can finish only if the function does the same for every change, or skips those with a label.
"""

import re
from typing import Any

from bot.mirror.convert.calls import Call, NoEquivalent

FUNCTION = "a function"
# These only describe a transformation. Another call could give a value that decides what the function does.
_DESCRIBES = re.compile(
    r"glob|-|ctx\.(new_path|success)|metadata\.\w+"
    r"|core\.(move|copy|rename|remove|replace|todo_replace|verify_match|transform|reverse)"
)
# What `ctx` or a function of Copybara's looks like once it is formatted into a text.
_STAND_IN = "prelude.lambda"


def _refuse_unknown_values(user: Call, value: Any) -> None:
    if isinstance(value, Call):
        if value.name == FUNCTION:
            raise NoEquivalent(user, "runs one dynamic transform from another; list both in the workflow")
        value = [value.args, value.kwargs]
    if isinstance(value, str) and _STAND_IN in value:
        raise NoEquivalent(user, "has a text that is known only when Copybara runs")
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _refuse_unknown_values(user, item)


def effects(function: Call) -> list[Call]:
    """Return the transformations that a function runs and its other calls on `ctx`, in their order."""
    if "calls" not in function.kwargs:
        why = "is passed on by a loaded file's function; give that a core.dynamic_transform made outside it"
        raise NoEquivalent(function, why)
    found = []
    for call in function.kwargs["calls"]:
        if call.name == "a dynamic transform":
            raise NoEquivalent(call, call.args[0])
        if _DESCRIBES.fullmatch(call.name):
            continue
        if not call.name.startswith("ctx."):
            raise NoEquivalent(call, "has no equivalent in a dynamic transform")
        _refuse_unknown_values(call, call)
        if call.name == "ctx.run" and not isinstance(run := call.take(runnable=None).runnable, Call):
            raise NoEquivalent(call, "lists the files of each change; that has no equivalent")
        found.append(run if call.name == "ctx.run" else call)
    return found
