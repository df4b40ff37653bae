"""What the bot would have done on a pull request, beside what happened. No text here is escaped."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from bot.model.modes import Feature
from bot.model.records import DecisionRecord, Grant, Hold, Landing

Outcome = Literal["agrees", "differs", "unknown"]
StepKind = Literal[
    "add label", "remove label", "check", "status comment", "comment", "react", "assign", "unassign",
    "request review", "withdraw review request", "close", "move card", "run", "land", "grant", "hold",
    "reopen", "retitle", "edit comment", "change base", "revert", "cherry-pick", "rebase", "delete branch",
]  # fmt: skip


@dataclass(frozen=True)
class Comparison:
    feature: Feature
    subject: str
    would: str
    happened: str
    outcome: Outcome
    """How the two compare. It is `unknown` if there is nothing yet to compare with."""


@dataclass(frozen=True)
class PlannedAction:
    """One thing that the bot would do."""

    feature: Feature
    kind: StepKind
    subject: str = ""


@dataclass(frozen=True)
class SimulatedAction:
    """A step that the bot would have taken once, at that time."""

    id: str
    at: datetime
    step: PlannedAction


@dataclass(frozen=True)
class Observation:
    number: int
    """The pull request's number, or 0 for the default branch."""
    title: str
    url: str
    head: str
    state: Literal["open", "closed", "merged"]
    seen_at: datetime
    comparisons: tuple[Comparison, ...] = ()
    deeds: tuple[SimulatedAction, ...] = ()
    first_steps: tuple[PlannedAction, ...] = ()
    """What the bot would do at once if the features in `previewed` went live."""
    previewed: tuple[Feature, ...] = ()
    left_behind: tuple[PlannedAction, ...] = ()
    """The grants and holds that exist only in shadow."""
    problem: str = ""
    """What is wrong with the rule file that the shadow follows."""
    queued: Landing | None = None
    """The landing with which it would wait in the merge queue, if it would."""
    rules: str = ""
    """The identity of the rules under which `first_steps` were worked out."""


@dataclass(frozen=True)
class Memory:
    """The shadow's own records of a pull request. Nothing that is live ever reads them."""

    rulings: tuple[DecisionRecord, ...] = ()
    grants: tuple[Grant, ...] = ()
    holds: tuple[Hold, ...] = ()
