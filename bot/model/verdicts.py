"""What each pull request's plan says of the checks on its head.

GitHub keeps a check on a commit, so pull requests with the same head share their checks.
"""

from dataclasses import dataclass, field
from typing import Literal

from bot.model.people import Account


@dataclass(frozen=True)
class Verdict:
    """What a plan says of one check."""

    passes: bool
    passed_after: int | None = None
    """The id of the newest check run seen before we wrote a green one, or 0 if there was none.

    It is set only while GitHub may be showing that green check.
    """
    reported: str = ""
    """On a shared commit, the digest of the last text that this pull request has shown there."""


@dataclass(frozen=True)
class Verdicts:
    """What one pull request's last plan said of its checks."""

    pull: int
    commit: str
    """The pull request's head, or empty once it is closed."""
    checks: dict[str, Verdict] = field(default_factory=dict)
    state: Literal["decided", "undecided", "withdrawing", "withdrawn"] = "decided"
    """Whether a plan could be made.

    It is `undecided` until a first plan is stored. While none can be made, its green checks are withdrawn.
    """
    waiting: bool = False
    """Whether some check on the head is unfinished, and so must be closed if the head is replaced."""
    queue_commit: str | None = None
    """The commit of GitHub's merge queue on which the checks are repeated."""
    givers: tuple[Account, ...] = ()
    """The people whose grants make some check green."""

    def passes(self, name: str) -> bool:
        return self.state == "decided" and name in self.checks and self.checks[name].passes

    @property
    def may_show_a_pass(self) -> bool:
        if self.state in ("undecided", "withdrawing"):
            return True
        return any(one.passed_after is not None for one in self.checks.values())


@dataclass(frozen=True)
class StoredVerdicts:
    """What is on record about a head's checks when a pull request's plan is compared with them."""

    own: Verdicts | None = None
    """The verdicts of this pull request's previous plan for the same commit."""
    others: tuple[Verdicts, ...] = ()
    """The verdicts of the other open pull requests on the commit."""
    has_written: bool = False
    """Whether this server has written to the pull request. In shadow it has not, and has nothing to undo."""
