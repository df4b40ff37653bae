"""What the scheduler is asked about."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from bot.model.scheduling import chip_hours


@dataclass(frozen=True)
class Capacity:
    slots: int
    chips: int | None = None
    """None where only slots limit the pool."""


@dataclass(frozen=True)
class Ticket:
    """A run's claim on a pool. It holds what it asks for once it has `admitted_at`."""

    id: str
    pool: str
    chips: int
    timeout: timedelta
    repo_id: int
    repo: str
    author_id: int | None
    """None for a run of the default branch."""
    since: datetime
    prioritised_at: datetime | None = None
    admitted_at: datetime | None = None

    @property
    def most_chip_hours(self) -> float:
        return chip_hours(self.chips, self.timeout)
