"""Decisions about whether a job runs again."""

from bot.model.decisions.base import Marker
from bot.model.digests import digest


class RunCancelled(Marker):
    """A person stopped this run, so the bot does not start it again by itself."""

    outcome = "cancelled"

    def __init__(self, run_id: str) -> None:
        self.id = f"cancel:{run_id}"


class FreshRunAsked(Marker):
    """Someone asked for this job to run on this head, so no earlier pass may be reused."""

    outcome = "asked"

    def __init__(self, head: str, job: str) -> None:
        self.id = f"afresh:{head}:{digest(job)}"


class ScheduleMark(Marker):
    """In shadow mode, a schedule's slots up to this record's time have been dealt with."""

    outcome = "scheduled"

    def __init__(self, schedule_id: str) -> None:
        self.id = schedule_id
