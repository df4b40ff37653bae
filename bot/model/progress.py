"""Describes a pull request's progress as of its last reconcile, for the dashboard."""

from dataclasses import dataclass
from datetime import datetime

from bot.model.plan import Gate, Label
from bot.model.turns import Stage as Stage

OPEN_STAGES: tuple[Stage, ...] = (
    "review",
    "maintainer",
    "author",
    "operator",
    "testing",
    "landing",
    "clear",
    "held",
    "stacked",
    "draft",
)


@dataclass(frozen=True)
class Progress:
    """One pull request's row in the dashboard's queue."""

    repo_id: int
    pull: int
    title: str
    author: str
    stage: Stage
    since: datetime
    waits_for: tuple[str, ...]
    """The logins and organisation/team names that it waits for.

    It is empty if the pull request waits for a machine, or for anyone with a right.
    """
    reason: str
    """Why it is at this stage, as Markdown."""
    shadow: bool = False
    """Whether this comes from a plan that was not carried out, and so is not public."""


@dataclass(frozen=True)
class Happening:
    """An entry of GitHub's timeline without its text, a new head, or a change of stage."""

    kind: str
    at: datetime
    actor: str = ""
    subject: str = ""


@dataclass(frozen=True)
class Reasons:
    """The detail behind a pull request's stage. It is stored as JSON, so a new field needs a default."""

    head: str
    base: str
    created_at: datetime
    gates: tuple[Gate, ...] = ()
    labels: tuple[Label, ...] = ()
    events: tuple[Happening, ...] = ()
    changes: tuple[Happening, ...] = ()
    """The changes of stage and of head, which only the reconciles saw."""
