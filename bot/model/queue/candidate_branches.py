"""A candidate that was pushed for outside systems. It is stored as JSON, so a new field needs a default."""

from dataclasses import dataclass
from datetime import datetime

from bot.model.queue.decision import Candidate, QueueRun

PREFIX = "pullwright/queue/"


@dataclass(frozen=True)
class CandidateBranch:
    """One push of a candidate. The record outlives the branch, since it has the checks' results."""

    base: str
    commit: str
    """The candidate's tree as one commit on its base. Each attempt has its own, so no old report counts."""
    candidate: Candidate
    created_at: datetime
    url: str
    """The commit's page on GitHub, which lists its checks."""
    wanted_checks: str
    """A digest of `land.queue.checks` at the time."""
    attempt: int = 0
    """It counts up, and so orders the pushes of one moment."""
    is_pushed: bool = False
    runs: tuple[QueueRun, ...] = ()
    """The outside checks that were asked for. If the push was refused, the jobs that needed it too."""
    trouble: str = ""
    """Why no result is coming, in words that are safe in public."""
    is_heard: bool = False
    """Whether it was pushed, and each of its checks has at least begun."""

    @property
    def name(self) -> str:
        return f"{PREFIX}{self.base}/{self.commit[:12]}"
