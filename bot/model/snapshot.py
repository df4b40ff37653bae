"""Everything that a decision may depend on."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from bot.model.cla import Agreement
from bot.model.modes import Feature
from bot.model.people import Account
from bot.model.problems import Problem
from bot.model.pulls import Pull, Repo, ReportedCheck
from bot.model.records import ExportPull, Records

Answer = int | tuple[str, ...]


@dataclass(frozen=True)
class Question:
    """A fact that is read only when a decision turns on it.

    role: the account's Role. member: 1 if the account is in the team `subject`. load: how many open
    pull requests the login `subject` has on hand. labels: the repository's labels. rebase: the paths
    in which the head differs from the commit `subject` merged onto the new merge base. listed: as
    member, for a team on a company's list; `subject` is the team, a space, and its organisation's id.
    """

    kind: Literal["role", "member", "listed", "load", "labels", "rebase"]
    subject: str = ""
    account: Account | None = None
    fresh: bool = True
    """False where an answer from a few minutes ago will do."""

    @property
    def key(self) -> str:
        who = self.account.id if self.account else ""
        return f"{self.kind}:{self.subject}:{who}:{'fresh' if self.fresh else 'recent'}"


@dataclass(frozen=True)
class Impact:
    """What a change of rules would do to one open pull request."""

    number: int
    title: str
    labels_gained: tuple[str, ...] = ()
    labels_lost: tuple[str, ...] = ()
    jobs_gained: tuple[str, ...] = ()
    jobs_lost: tuple[str, ...] = ()
    ready: bool | None = None
    """Its new readiness to land, if that changes."""
    uncertain: bool = False
    """The new rules ask for facts that were not read, such as a team's members."""
    chip_hours: float = 0
    """The change in what its jobs may take for one commit."""


@dataclass(frozen=True)
class Proposal:
    """The rule file as this pull request would leave it."""

    problems: tuple[Problem, ...] = ()
    impacts: tuple[Impact, ...] = ()
    compared: int = 0
    open_pulls: int = 0


@dataclass(frozen=True)
class QueueEntry:
    """The commit that GitHub's merge queue made for this pull request."""

    commit: str
    checks: tuple[ReportedCheck, ...]


@dataclass(frozen=True)
class Snapshot:
    now: datetime
    bot_login: str
    repo: Repo
    pull: Pull
    records: Records
    codeowners: str | None = ""
    """The base branch's CODEOWNERS text; None if it could not be read."""
    agreements: tuple[Agreement, ...] = ()
    """Those that the operator allows this repository."""
    public_url: str | None = None
    rule_problems: tuple[Problem, ...] = ()
    """What is wrong with the default branch's rule file. If anything is, the rules are the last good ones."""
    proposal: Proposal | None = None
    queue_entry: QueueEntry | None = None
    final: bool = False
    """This is the look just before landing, in which every right is read again."""
    answers: dict[str, Answer] = field(default_factory=dict)
    dormant: tuple[Feature, ...] = ()
    """The features that the plan leaves out."""
    went_live: dict[Feature, datetime] = field(default_factory=dict)
    """For a feature that was once dormant, when that ended. Earlier acts do nothing for it."""

    @property
    def head_moved_at(self) -> datetime:
        pushed = self.pull.last("force_pushed")
        return max(self.records.head_seen_at, pushed.at) if pushed else self.records.head_seen_at

    @property
    def page(self) -> str | None:
        """The pull request's page on the dashboard. The id keeps the link good once the name has changed."""
        path = f"/repos/{self.repo.name}/pulls/{self.pull.number}?repo_id={self.repo.id}"
        return self.public_url and self.public_url + path

    @property
    def export(self) -> ExportPull | None:
        """Our record of this very pull request, if the bot opened it for a pending internal change."""
        record, pull = self.records.export, self.pull
        ours = self.is_bot(pull.author) and pull.head_owner.lower() == self.repo.owner.lower()
        return record if ours and record and record.pull in (None, pull.number) else None

    @property
    def origin(self) -> Literal["contributor", "mirror", "unchecked", "foreign"]:
        """Whose the head is. GitHub announces a push before the mirror has recorded it, hence `unchecked`."""
        if not self.is_bot(self.pull.author):
            return "contributor"
        if (record := self.export) and record.head == self.pull.head:
            return "mirror"
        return (
            "unchecked" if record and not record.finished and record.foreign != self.pull.head else "foreign"
        )

    def is_bot(self, account: Account | None) -> bool:
        return account is not None and account.login == self.bot_login
