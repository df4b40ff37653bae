"""The search for the commit that turned a branch's job red: its record, its runs and what it finds."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

Outcome = Literal["pass", "fail", "skip", "unclear", "void"]
"""What a run says about one failure. `skip` is a commit that cannot be built, `unclear` a failure of another
kind, and `void` a fault of the machines."""
Ending = Literal[
    "found", "chance", "outside", "definition", "skipped", "baseline", "unsure", "machines",
    "budget", "history", "side_effects", "mended", "stopped",
]  # fmt: skip


@dataclass(frozen=True)
class Bisect:
    """Marks a run as one of a hunt's."""

    hunt: str
    tests: tuple[str, ...] = ()
    """The failing tests, which the script may run alone. They may come from a log that is for members."""
    is_capped: bool = False
    """Whether its timeout was cut to what is left of the budget."""
    shares: tuple[tuple[str, ...], ...] = ()
    """With `tests`: the test files of each shard that failed. The other shards need not run."""


@dataclass(frozen=True)
class BisectResult:
    """One run's evidence about one commit."""

    commit: str
    outcome: Outcome
    run_id: str = ""
    is_stored: bool = False
    """Whether the run was there already, and so cost the hunt nothing."""
    is_narrowed: bool = False


@dataclass(frozen=True)
class HuntFinding:
    """How far a hunt has come. All of it may be made public."""

    ending: Ending | None
    """None while the search goes on."""
    passes: str
    fails: str
    """The culprit is after `passes`, and no later than `fails`. If it was found, it is `fails`."""
    suspects: int
    """How many commits that is."""
    pull: int | None = None
    """The pull request that brought the culprit."""
    trials: tuple[BisectResult, ...] = ()
    chip_hours: float = 0
    budget: float = 0
    on_cpus: bool = False
    """Whether rehearsals stood in for the slice."""
    is_reverting: bool = False
    """Whether the rules have asked for the revert."""
    was_red: bool = False
    """Whether the job was red already, so that this is only about the tests that have failed since."""


@dataclass(frozen=True)
class Hunt:
    """One search, from the run that turned a job red."""

    id: str
    job: str
    branch: str
    red_run: str
    red_commit: str
    commits: tuple[str, ...]
    """The last green commit, and then its descendants along first parents, up to the red one."""
    trees: tuple[str, ...]
    started_at: datetime
    finding: HuntFinding
    ended_at: datetime | None = None
    known: tuple[str, ...] = ()
    """The tests that were failing before, if the job was red already. They may be for members only."""
