"""A pull request as GitHub shows it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from bot.model.people import Account

EventKind = Literal[
    "comment", "review", "labeled", "unlabeled", "force_pushed", "base_changed",
    "review_requested", "ready", "closed", "reopened", "rerun", "review_comment", "description",
]  # fmt: skip
CheckStatus = Literal["queued", "in_progress", "completed"]


@dataclass(frozen=True)
class Repo:
    id: int
    name: str
    """The full name, as `owner/name`."""
    url: str = ""
    private: bool = False
    archived: bool = False
    default_branch: str = ""
    default_commit: str = ""
    """The tip of the default branch."""

    @property
    def owner(self) -> str:
        return self.name.partition("/")[0]


@dataclass(frozen=True)
class ChangedFile:
    path: str
    lines: int
    """The number of lines added plus the number deleted."""
    previous_path: str | None = None
    generated: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return (self.path, self.previous_path) if self.previous_path else (self.path,)


@dataclass(frozen=True)
class Identity:
    """An author or co-author as a commit names them, and the account that has that address."""

    name: str
    email: str
    account: Account | None = None


@dataclass(frozen=True)
class Commit:
    id: str
    authors: tuple[Identity, ...]


@dataclass(frozen=True)
class Event:
    """An entry of the timeline, a comment on the diff, the description, or a press of a re-run button."""

    id: str
    kind: EventKind
    at: datetime
    actor: Account | None = None
    text: str = ""
    """A comment's or review's body, a label's name, or the check to re-run."""
    edited: bool = False
    verdict: str = ""
    """A review's state, in lower case."""
    commit: str | None = None
    """What was reviewed, force-pushed or re-run."""
    comment_id: int = 0
    edited_at: datetime | None = None
    editor: Account | None = None
    """Who made the last edit. Anyone with write access can edit another person's text."""


@dataclass(frozen=True)
class ReportedCheck:
    """A check run or commit status that is on a commit now."""

    name: str
    status: CheckStatus
    conclusion: str | None = None
    app: str = ""
    ours: bool = False
    id: int = 0
    external_id: str = ""


@dataclass(frozen=True)
class ListedPull:
    """What the list of open pull requests says of each."""

    updated_at: datetime
    head: str
    conflicting: bool | None


@dataclass(frozen=True)
class Pull:
    """A pull request as it was read from GitHub. A list that is None could not be read whole."""

    number: int
    author: Account | None
    base: str
    base_commit: str
    """The tip of the base branch."""
    head: str
    created_at: datetime
    updated_at: datetime
    state: Literal["open", "closed", "merged"] = "open"
    node_id: str = ""
    url: str = ""
    title: str = ""
    body: str = ""
    draft: bool = False
    head_branch: str = ""
    head_owner: str = ""
    borrowed_head: bool = False
    """Whether the branch is in a fork that is not the opener's own."""
    labels: tuple[str, ...] = ()
    assignees: tuple[str, ...] = ()
    reviewers: tuple[str, ...] = ()
    """Requested logins and organisation/team names."""
    file_count: int = 0
    files: tuple[ChangedFile, ...] | None = ()
    commit_count: int = 1
    commits: tuple[Commit, ...] | None = ()
    timeline: tuple[Event, ...] = ()
    checks: tuple[ReportedCheck, ...] = ()
    body_edited_at: datetime | None = None
    body_editor: Account | None = None
    review_comments: tuple[Event, ...] = ()
    """Comments on the diff, which the timeline does not list."""
    more_review_comments: bool = False
    """Whether there may be others, since only those of the newest reviews were read."""
    merge_commit: str = ""
    """Once it is merged, the commit with which it reached the base branch."""
    merged_by: Account | None = None
    conflicting: bool | None = False
    """Whether GitHub finds a conflict with the base. None while it is working that out."""
    has_merge_queue: bool = False
    """Whether its base branch requires GitHub's own merge queue."""
    in_merge_queue: bool = False
    newcomer: bool = False
    """Whether GitHub knows of no earlier contribution by the author, and no role."""
    from_fork: bool = False
    base_is_gone: bool = False
    """Whether its base branch has been deleted. `base_commit` is then the last that GitHub noted."""

    def touches(self, path: str) -> bool:
        return any(path in file.names for file in self.files or ())

    def people(self) -> set[Account]:
        """Return the opener, and every author and co-author who has an account."""
        authors = {author.account for commit in self.commits or () for author in commit.authors}
        return {account for account in (self.author, *authors) if account}

    def last(self, *kinds: EventKind) -> Event | None:
        return next((event for event in reversed(self.timeline) if event.kind in kinds), None)
