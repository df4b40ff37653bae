"""Where a pull request stands, as its last pass left it. The dashboard shows this."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from bot.model.plan import Gate, Label

Stage = Literal[
    "author", "review", "maintainer", "testing", "landing", "clear", "held", "draft", "merged", "closed"
]
OPEN_STAGES: tuple[Stage, ...] = (
    "review",
    "maintainer",
    "author",
    "testing",
    "landing",
    "clear",
    "held",
    "draft",
)


@dataclass(frozen=True)
class Progress:
    """One line of the queue."""

    repo_id: int
    pull: int
    title: str
    author: str
    stage: Stage
    since: datetime
    waits_for: tuple[str, ...]
    """Logins and organisation/team names. Empty where it waits for a machine, or for anyone with a right."""
    reason: str
    """Markdown."""
    shadow: bool = False
    """It comes from a plan that was not carried out, so it is not public."""


@dataclass(frozen=True)
class Happening:
    """An entry of GitHub's timeline without its text, a new head, or a change of stage."""

    kind: str
    at: datetime
    actor: str = ""
    subject: str = ""


@dataclass(frozen=True)
class Reasons:
    """Stored as JSON, so a new field needs a default."""

    head: str
    base: str
    created_at: datetime
    gates: tuple[Gate, ...] = ()
    labels: tuple[Label, ...] = ()
    events: tuple[Happening, ...] = ()
    changes: tuple[Happening, ...] = ()
    """What only the passes saw: stages and heads."""
