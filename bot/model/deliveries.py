"""Defines the few fields that are kept of a webhook. They say what to read, and are never taken as state."""

from dataclasses import dataclass, field
from datetime import datetime

from bot.model.announcements import Announcement


@dataclass(frozen=True)
class Delivery:
    id: str
    event: str
    received_at: datetime
    action: str | None = None
    installation: int | None = None
    repo_id: int | None = None
    repo: str | None = None
    pull: int | None = None
    commit: str | None = None
    """The pull request's head, or the commit that a check, a status or the merge queue is about."""
    sender_id: int | None = None
    sender: str | None = None
    subject: str | None = None
    """The ref that was pushed, the check's name, or the node id of the comment or review."""
    app_id: int | None = None
    """The App that a check belongs to."""
    account_id: int | None = field(default=None, compare=False)
    """The account that the App is installed on. It decides whether to store the rest, and is not stored."""
    announced: tuple[Announcement, ...] = ()
    """The changes that a read must show before it can be trusted. They are stored apart."""

    @property
    def is_rerun(self) -> bool:
        return self.event in ("check_run", "check_suite") and self.action == "rerequested"


@dataclass(frozen=True)
class DeliveryAttempt:
    """One of GitHub's tries at sending a delivery."""

    id: int
    guid: str
    """The delivery's id, which every attempt at it shares."""
    at: datetime
    arrived: bool
    event: str
    action: str | None = None
    repo_id: int | None = None


@dataclass(frozen=True)
class Mark:
    """How far GitHub's record of deliveries has been read. A round reads it from the newest back."""

    floor: datetime
    """Deliveries sent before this time do not concern this database."""
    read_to: datetime
    """All that was sent before this has been dealt with."""
    cursor: str | None = None
    """The next page of a round that is under way."""
    round_began: datetime | None = None
    """What `read_to` becomes when that round ends."""
