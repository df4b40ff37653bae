"""A member's place in a merge queue, as people are told it. It is stored as JSON."""

from dataclasses import dataclass
from datetime import datetime

from bot.model.queue.decision import MemberState

MAX_AHEAD = 3


@dataclass(frozen=True)
class PlaceInLine:
    """Where one pull request stood at one moment."""

    number: int
    joined_at: datetime
    at: datetime
    """The moment at which this was true."""
    place: int
    """From 1."""
    length: int
    state: MemberState = "waiting"
    ahead: tuple[int, ...] = ()
    """The nearest `MAX_AHEAD` pull requests in front of it, in the line's order."""
    lands_at: datetime | None = None
    reason: str = ""
    """What keeps it from moving, in plain text."""
    in_shadow: bool = False
    edits: int = 0
    """For a place in a status comment: how many edits the places have cost since it joined."""
