"""The little that is kept of a webhook. It says where to look, and nothing in it is taken as state."""

from dataclasses import dataclass
from datetime import datetime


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
    """The ref that was pushed, or the check's name."""
    app_id: int | None = None
    """The App that a check belongs to."""

    @property
    def is_rerun(self) -> bool:
        return self.event in ("check_run", "check_suite") and self.action == "rerequested"
