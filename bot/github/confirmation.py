"""Checks that the reply to a write shows the write, since a proxy can answer 200 in GitHub's place."""

from typing import Any

from bot.github.errors import Unavailable


def confirmed(reply: Any, field: str, expected: object = None) -> Any:
    """Return a field of a write's reply. Raises Unavailable if it is missing, or is not `expected`."""
    value = reply.get(field) if isinstance(reply, dict) else None
    if value is None or expected not in (None, value):
        raise Unavailable(f"GitHub's reply does not confirm the write: its `{field}` is missing or wrong")
    return value
