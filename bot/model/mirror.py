"""Defines the requests that the mirror takes, and their results."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

EXPORT_PULL = 0
"""The number under which the pull request of `export_to: pull_request` counts as a pending change."""


@dataclass(frozen=True)
class PullChange:
    """A pull request at the commit that may land."""

    number: int
    commit: str
    ref: str = ""
    """Where the public repository keeps the commit, for a host that does not serve commits by id."""
    title: str = ""
    """The pull request's title. Without one, the message is taken from the commits."""
    body: str = ""
    origin: str = ""
    """Where the pull request comes from, as `owner:branch`."""
    url: str = ""
    author: str = ""
    """The opener, as a login or `Name <address>`. It decides among several authors of the commits."""


class ImportState(StrEnum):
    IMPORTED = "imported"
    IN_REVIEW = "in_review"
    PUBLIC_ONLY = "public_only"
    """There was nothing to import, so it was merged on the public branch at once."""
    ALREADY_DONE = "already_done"


@dataclass(frozen=True)
class Imported:
    state: ImportState
    internal_commit: str | None = None
    review_branch: str | None = None
    public_commit: str | None = None
    files: tuple[str, ...] = ()
    """The public paths that changed."""
    conflicts: tuple[str, ...] = ()
    """The public paths whose internal files contain conflict markers on `review_branch`."""


class Stage(StrEnum):
    NOT_IMPORTED = "not_imported"
    IN_REVIEW = "in_review"
    IMPORTED = "imported"
    LANDED = "landed"
    SQUASHED = "squashed"
    """It landed, but someone squashed or rebased the export's pull request, so GitHub sees no merge."""
    PARTLY_LANDED = "partly_landed"
    """It was exported, but not as a merge, because its edits to public-only files no longer applied."""


@dataclass(frozen=True)
class Landed:
    number: int
    head: str
    public_commit: str
    merged: bool = True
    """False at the stage PARTLY_LANDED."""


@dataclass(frozen=True)
class Revert:
    number: int
    head: str
    public_commit: str
    """The commit that reverts the pull request."""


@dataclass(frozen=True)
class Synced:
    public_commit: str
    internal_commit: str
    subject: str


@dataclass(frozen=True)
class Proposal:
    """A branch with commits that wait for someone to land its pull request."""

    branch: str
    base: str
    head: str
    title: str
    body: str
    url: str | None = None
    """The pull request, if the mirror could open it with the side's token."""


@dataclass(frozen=True)
class Exported:
    """What an export or `follow` carried."""

    commits: tuple[Synced, ...] = ()
    landed: tuple[Landed, ...] = ()
    reverts: tuple[Revert, ...] = ()
    tags: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    """The marked commits whose changes wait for a later one."""
    proposal: Proposal | None = None
    """What waits in a pull request. Its commits are not among `commits`."""


@dataclass(frozen=True)
class MirrorLag:
    """The commits on one side that the other lacks."""

    commits: int = 0
    since: datetime | None = None
    """The date of the oldest of those commits."""


class PendingState(StrEnum):
    OPEN = "open"
    LANDED = "landed"
    ABANDONED = "abandoned"
    REFUSED = "refused"
    """There is no branch of the mirror's making, so there is nothing to open or close."""


@dataclass(frozen=True)
class Pending:
    """An internal change that is shown in public before it lands."""

    number: int
    branch: str
    state: PendingState
    head: str | None = None
    title: str = ""
    body: str = ""
    problem: str | None = None
    """Why the newest revision was not pushed. For the operator alone."""
    refusal: "Refusal | None" = None
    """The kind of that problem."""


@dataclass(frozen=True)
class Difference:
    path: str
    """The public path."""
    kind: str
    """`content`, `mode`, `only_public` or `only_internal`."""


@dataclass(frozen=True)
class Verified:
    public_commit: str | None
    internal_commit: str
    differences: tuple[Difference, ...]


@dataclass(frozen=True)
class Adopted:
    differences: tuple[Difference, ...] = ()
    public_commit: str | None = None
    internal_commit: str | None = None
    review_branch: str | None = None
    """The branch on which the files or the baseline wait for review. Once it has landed, adopt again."""


class Refusal(StrEnum):
    CONFLICT = "conflict"
    DRIFT = "drift"
    LEAK = "leak"
    ROUND_TRIP = "round_trip"
    HIDDEN_UNICODE = "hidden_unicode"
    UNSUPPORTED = "unsupported"
    WRONG_COMMIT = "wrong_commit"
    NOT_STARTED = "not_started"
    REWRITTEN = "rewritten"
    UNDECIDED = "undecided"
    SETTINGS = "settings"
    UNREACHABLE = "unreachable"
    REJECTED = "rejected"
    RACE = "race"
    HOOK = "hook"
    GIT = "git"
