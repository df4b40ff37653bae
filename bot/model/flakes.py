"""What is kept of each test's results."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Failures:
    """The tests that failed in one run. It is stored as JSON, so a new field needs a default."""

    tests: tuple[str, ...] = ()
    quarantined: tuple[str, ...] = ()
    """Those of them that were in quarantine."""
    flaky: tuple[str, ...] = ()
    """Those of them that passed in another run of the job on the same tree."""


@dataclass(frozen=True)
class Report:
    """The results of one run, or of one attempt at a shard. Every test of its suite passed, or is named."""

    run_id: str
    job: str
    commit: str
    tree: str
    setting: str
    """From the run's fingerprint. Results under different settings are not compared."""
    at: datetime
    suite: str
    """The digest of the set of tests that ran, which most runs share with others."""
    failures: Failures
    chip_hours: float = 0
    members_only: bool = False


@dataclass(frozen=True)
class Streak:
    """How many runs in a row a quarantined test has passed in one job."""

    test: str
    job: str
    passes: int
    members_only: bool
