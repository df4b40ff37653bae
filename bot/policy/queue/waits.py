"""Says what keeps a member from moving, and whose turn that makes it."""

from typing import NamedTuple

from bot.model.queue import BaseState, Position
from bot.model.turns import Cause
from bot.text import queue as text


class Wait(NamedTuple):
    """Ordinary progress has no reason, so it costs no write. A wait without a cause ends by itself."""

    reason: str = ""
    cause: Cause | None = None


def wait_of(position: Position, base: BaseState, branch: str) -> Wait:
    if position.state == "held" and base.state == "red":
        return Wait(text.base_is_red(base, branch), Cause.QUEUE_BASE_RED)
    if position.state == "stalled":
        return Wait(text.STALLED, Cause.QUEUE_STALLED)
    return Wait(text.behind_others(position))
