"""Defines what the scheduler knows of a run: why it waits, what capacity it takes, and what it tested."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

Period = Literal["day", "week", "month"]
Reason = Literal[
    "slots", "chips", "behind", "budget_in_use", "budget_spent", "over_budget", "paused", "not_live", "kueue"
]


def chip_hours(chips: int, span: timedelta) -> float:
    return chips * span.total_seconds() / 3600


@dataclass(frozen=True)
class BudgetLimit:
    """The budget that blocks a run. It has no name, as the operator's names are not public."""

    each: Literal["repository", "author"]
    chip_hours: float
    per: Period
    renews_at: datetime
    needed: float
    """The chip-hours that the run takes if it lasts until its timeout."""


@dataclass(frozen=True)
class Wait:
    """Why a run does not start.

    The reasons are:
    - slots, chips: its pool has too few of these free.
    - behind: it would fit, but would delay a larger slice that is ahead of it.
    - budget_in_use: what is left of a budget is set aside for runs under way.
    - over_budget: it costs more than a budget could pay in any period.
    - paused: its pool or its repository is paused.
    - not_live: jobs are off or in shadow for its repository.
    - kueue: it is admitted here, but the cluster's own queue holds it back.
    """

    reason: Reason
    position: int | None = None
    """Its position in its pool's queue, from 1. None for a run that a budget blocks."""
    allowance: BudgetLimit | None = None
    pause: str = ""
    """What is paused and why, as plain text that is not yet escaped."""
    detail: str = ""
    """Kueue's reason, as plain text that is not yet escaped."""


def band(position: int) -> tuple[int, int]:
    """Return the range of positions that a check shows in place of this one.

    The ranges are 1, 2, 3 to 5, 6 to 10, 11 to 20, 21 to 40 and so on.
    """
    low, high = (position, position) if position < 3 else (3, 5)
    while position > high:
        low, high = high + 1, high * 2
    return low, high


@dataclass(frozen=True)
class Booking:
    """A run's place in its pool, or its wait for one."""

    pool: str | None = None
    chips: int = 0
    prioritised_at: datetime | None = None
    admitted_at: datetime | None = None
    """When it was given a slot and its chips. A cluster may find the machines much later."""
    wait: Wait | None = None
    shown: Wait | None = None
    """The wait that its check shows. It lags behind `wait`, to save writes to GitHub."""
    shown_at: datetime | None = None


@dataclass(frozen=True)
class Usage:
    """What one author's ended runs, or a default branch's, took of one pool for one repository."""

    pool: str
    repo_id: int
    repo: str
    author_id: int | None
    chip_hours: float
    share: float
    """The usage that counts for fairness.

    A run without chips counts as one chip, so CPU pools are fair too.
    """
    last_admitted: datetime


@dataclass(frozen=True)
class RunFingerprint:
    """What a run tests. Two runs with the same `reuse_key` should give the same result."""

    tree: str
    """The git tree of the commit, merged into its base."""
    setting: str
    """A digest of the job's name and definition, and of what the operator gives it."""
    reuse_key: str | None = None
    """A digest of `tree`, `setting` and the input files. None if the result may depend on more."""


@dataclass(frozen=True)
class Precedent:
    """An earlier run that bears on a result."""

    run_id: str
    commit: str
    ended_at: datetime
    tests: tuple[str, ...] = ()
    """The tests concerned. None are named if either run's log is for members."""


@dataclass(frozen=True)
class Capacity:
    slots: int
    chips: int | None = None
    """How many chips the pool has, or None if only slots limit it."""


@dataclass(frozen=True)
class PoolRequest:
    """What a run asks of a pool. Once `admitted_at` is set, the run occupies that much."""

    id: str
    pool: str
    chips: int
    timeout: timedelta
    repo_id: int
    repo: str
    author_id: int | None
    """The id of the pull request's author, or None for a run of the default branch."""
    since: datetime
    prioritised_at: datetime | None = None
    admitted_at: datetime | None = None
    goes_last: bool = False
    """Whether it waits behind every other run, as the search for a culprit does."""

    @property
    def most_chip_hours(self) -> float:
        return chip_hours(self.chips, self.timeout)
