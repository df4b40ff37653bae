"""Defines notices of failures and recoveries that have no pull request on which to report them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, get_args

Kind = Literal[
    "scheduled", "landed", "tag", "culprit", "quarantine", "queue", "drift", "leak", "mirror", "parked"
]
KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(frozen=True)
class Notice:
    """The state of one thing that is watched. It is stored as JSON, and none of its text is escaped."""

    kind: Kind
    failing: bool
    repo_id: int = 0
    subject: str = ""
    """A job or a public branch."""
    summary: str = ""
    """A summary that is as public as its repository is."""
    detail: str = ""
    """Further detail, which is internal."""
    page: str = ""
    """A path on the bot's own site."""
    repo: str = ""
    in_shadow: bool = False
    told_at: datetime | None = None
    covers: tuple[str, ...] = ()
    """For parked work, the items that a destination has been told of. Neither this nor `told_at` is sent."""

    @property
    def topic(self) -> str:
        return f"{self.kind}:{self.repo_id}:{self.subject}"


@dataclass(frozen=True)
class BranchJobResult:
    """The newest run of a job that passed or failed, after a landing or on its schedule."""

    notice: Notice
    commit: str
    asked_at: datetime


@dataclass(frozen=True)
class Message:
    """Notices that go to one destination together. Every attempt has the same id and the same notices."""

    id: str
    notices: tuple[Notice, ...]
    made_at: datetime
    attempts: int = 0
    retry_at: datetime | None = None
    error: str = ""
    """Why the last attempt failed. It never contains a webhook's URL."""
