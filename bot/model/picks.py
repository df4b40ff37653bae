"""Defines picks: the reverts and cherry-picks of landed pull requests that the bot opens."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from bot.model.people import Account

PickKind = Literal["revert", "cherry-pick"]
BRANCH_PREFIXES = ("pullwright/revert/", "pullwright/cherry-pick/")


@dataclass(frozen=True)
class PickRequest:
    """A request to revert or cherry-pick a landed pull request."""

    kind: PickKind
    cause: str
    """The id of the act behind it."""
    at: datetime
    asker: Account | None = None
    """None if the rules asked."""
    branch: str = ""
    """Where a cherry-pick goes. A revert goes where the pull request landed."""
    reason: str = ""
    seen: bool = False
    """Whether the asker is known to have meant the change as it landed, and no earlier revision."""
    is_unvetted: bool = False
    """Whether the change was merged by hand into a side branch, where no gate need have applied."""


@dataclass(frozen=True)
class Pick:
    """What the bot knows about the commit that it made for a request."""

    request: PickRequest
    exact: bool
    """Whether it is provably the exact inverse of the pull request's change, or the same change."""
    authors: tuple[int, ...] = ()
    """The accounts whose change it makes, and which therefore cannot approve it."""
    undoes: tuple[int, ...] = ()
    """The accounts whose change it takes back. They are the authors if it is reverted in turn."""


@dataclass(frozen=True)
class LandedChange:
    """Where a pull request reached its public base branch."""

    head: str
    base: str
    commit: str
    """The branch's tip just afterwards."""
    onto: str = ""
    """A commit that was on the branch before, if one is known."""


def branch_for(request: PickRequest, number: int, landed: LandedChange) -> str:
    """Name the bot's branch. Asking again gives the same name, and so finds the same pull request."""
    name = f"pullwright/{request.kind}/{number}-{landed.head[:7]}"
    return f"{name}/{request.branch}" if request.kind == "cherry-pick" else name
