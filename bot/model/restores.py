"""A restore from a backup, and what GitHub still shows of the work that the backup lacks."""

from dataclasses import dataclass
from datetime import datetime

from bot.model.runs import Run, RunResult

STAND_IN = "restored-"
"""The prefix of the id of a run that was rebuilt from its check, not carried out."""


@dataclass(frozen=True)
class Restore:
    """A restore from a backup. The database does not know what the bot did between its two times."""

    taken_at: datetime
    restored_at: datetime


def is_stand_in(run: Run) -> bool:
    return run.request.id.startswith(STAND_IN)


def result_of(conclusion: str | None, reason: str) -> RunResult | None:
    """Return the run result that a check's conclusion stands for, or None if no run can have given it."""
    match conclusion:
        case "success" | "failure" | "timed_out" | "cancelled":
            return RunResult(conclusion, reason)
    return None
