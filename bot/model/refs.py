"""Defines the branches, tags and commits that jobs run on, and a person's request to run one there."""

from dataclasses import dataclass, field
from datetime import datetime

from bot.model.people import Account

HEADS, TAGS = "refs/heads/", "refs/tags/"


def name_under(prefix: str, ref: str) -> str:
    """Return a ref's name without `prefix`, or nothing if it is of another kind."""
    return ref.removeprefix(prefix) if ref.startswith(prefix) else ""


@dataclass(frozen=True)
class Ref:
    name: str
    """A branch or a tag in full, as in `refs/tags/v1`, or else a commit's id."""
    commit: str
    on_mainline: bool = False
    """Whether the commit is known to be in the default branch's first-parent history."""
    on_lines: tuple[str, ...] = ()
    """The patterns from jobs' `branches` that match a branch with the commit in its first-parent history."""
    is_open: bool = False
    """Whether it is a branch that would give its pushers secrets which the default branch keeps from them."""

    @property
    def branch(self) -> str:
        return name_under(HEADS, self.name)

    @property
    def tag(self) -> str:
        return name_under(TAGS, self.name)


@dataclass(frozen=True)
class SeenRefs:
    """The branches and tags that jobs watch, as they were last dealt with. It is stored as JSON."""

    patterns: tuple[str, ...] = ()
    targets: dict[str, str] = field(default_factory=dict)
    """The object that each ref pointed at. For an annotated tag that is not the commit."""
    live_since: datetime | None = None
    """When jobs had gone live, or None if this was seen in shadow mode."""
    rule_file: str = ""
    """A digest of the repository's own rule file, which changes only with the default branch's tip."""


@dataclass(frozen=True)
class ManualStart:
    """A request to run a job, from the dashboard or a terminal. It is stored as JSON."""

    id: str
    job: str
    """A job's name, or one check of its matrix."""
    ref: str
    """As it was typed. Empty means the default branch."""
    inputs: dict[str, str]
    at: datetime
    actor: str
    account: Account | None = None
    """None for the operator, who needs no right on GitHub."""


@dataclass(frozen=True)
class StartOutcome:
    """What came of a `ManualStart`: its runs, or why there are none. It is stored as JSON."""

    refusal: str = ""
    runs: tuple[str, ...] = ()
    commit: str = ""
    trusted: bool = False
