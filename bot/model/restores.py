"""A restore from a backup, and what GitHub still shows of the work that the backup lacks."""

from dataclasses import dataclass
from datetime import datetime

from bot.model.runs import Run, RunResult

STAND_IN = "restored-"
"""How the id of a run begins if it was made from a check, not carried out."""


@dataclass(frozen=True)
class Restore:
    """Whatever the bot did between these two times, the database does not know."""

    taken_at: datetime
    restored_at: datetime


def is_stand_in(run: Run) -> bool:
    return run.request.id.startswith(STAND_IN)


def result_of(conclusion: str | None, reason: str) -> RunResult | None:
    """None unless a run can have given its check this conclusion."""
    match conclusion:
        case "success" | "failure" | "timed_out" | "cancelled":
            return RunResult(conclusion, reason)
    return None
