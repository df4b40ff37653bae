"""Defines the snapshot: every fact that a decision about a pull request may depend on."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from bot.model.cla import Agreement
from bot.model.merge_groups import GroupContents
from bot.model.modes import Feature
from bot.model.people import Account
from bot.model.picks import BRANCH_PREFIXES
from bot.model.problems import Problem
from bot.model.pulls import Pull, Repo, ReportedCheck
from bot.model.records import BotPull, Records
from bot.model.stacks import Parent

Answer = int | tuple[str, ...]


@dataclass(frozen=True)
class Question:
    """A request for a fact that is read only when a decision depends on it.

    The answer for each kind:
    - role: the account's Role.
    - member: 1 if the account is in the team `subject`.
    - listed: the same, for a team on a company's list. `subject` is the team, a space, and the id of its
      organisation.
    - load: how many open pull requests the login `subject` has on hand.
    - labels: the repository's labels.
    - rebase: the paths in which the head differs from the commit `subject` merged onto the new merge base.
    - conflicts: the paths in which the head conflicts with the tip of the base.
    - pushers: the ids of the accounts that have pushed since the time `subject`. Empty unless the push of the
      head is among those.
    """

    kind: Literal["role", "member", "listed", "load", "labels", "rebase", "conflicts", "pushers"]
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
    """Whether the new rules ask for facts that were not read, such as a team's members."""
    chip_hours: float = 0
    """The change in what its jobs may take for one commit."""


@dataclass(frozen=True)
class ProposedJob:
    """One check of the rule file that a pull request proposes."""

    check: str
    job: str
    definition: str
    """Its rule as JSON, with any matrix filled in."""
    differs: bool = False
    """Whether the default branch lacks it, or would run it differently."""


@dataclass(frozen=True)
class ProposedRules:
    """What is wrong with the rule file that this pull request proposes, and what it would change."""

    problems: tuple[Problem, ...] = ()
    impacts: tuple[Impact, ...] = ()
    compared: int = 0
    open_pulls: int = 0
    jobs: tuple[ProposedJob, ...] = ()


@dataclass(frozen=True)
class QueueEntry:
    """The commit that GitHub's merge queue made for this pull request."""

    commit: str
    checks: tuple[ReportedCheck, ...]
    contents: GroupContents | None = None
    """None while GitHub's list of its queue does not account for the commit."""


@dataclass(frozen=True)
class Snapshot:
    """A pull request as GitHub shows it at one moment, with what the bot has stored about it."""

    now: datetime
    bot_login: str
    repo: Repo
    pull: Pull
    records: Records
    codeowners: str | None = ""
    """The base branch's CODEOWNERS text; None if it could not be read."""
    agreements: tuple[Agreement, ...] = ()
    """The contributor agreements that the operator allows this repository to use."""
    public_url: str | None = None
    rule_problems: tuple[Problem, ...] = ()
    """What is wrong with the default branch's rule file. If anything is, the rules are the last good ones."""
    proposal: ProposedRules | None = None
    queue_entry: QueueEntry | None = None
    final: bool = False
    """Whether this is the evaluation just before landing, in which every right is read again."""
    answers: dict[str, Answer] = field(default_factory=dict)
    dormant: tuple[Feature, ...] = ()
    """The features that are not live, which the plan leaves out."""
    went_live: dict[Feature, datetime] = field(default_factory=dict)
    """When each feature that was once dormant went live. It ignores commands and reviews from before then."""
    parent: Parent | None = None
    """The pull request whose branch is this one's base."""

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
    def bot_pull(self) -> BotPull | None:
        """The bot's record of opening this very pull request. A branch of the same name is not enough."""
        record, pull = self.records.export, self.pull
        ours = self.is_bot(pull.author) and pull.head_owner.lower() == self.repo.owner.lower()
        return record if ours and record and record.pull in (None, pull.number) else None

    @property
    def export(self) -> BotPull | None:
        """The record from `bot_pull`, if the bot opened the pull request for a pending internal change."""
        return record if (record := self.bot_pull) and record.purpose == "export" else None

    @property
    def is_mirrors(self) -> bool:
        """Whether the mirror opened the pull request, whoever has pushed to it since."""
        return self.origin not in ("contributor", "pick")

    @property
    def origin(self) -> Literal["export", "pick", "contributor", "unchecked", "foreign"]:
        """Where the head commit came from.

        - export: the mirror opened the pull request, and pushed this head.
        - pick: the bot opened it as a revert or cherry-pick. Someone else may have pushed since.
        - contributor: someone other than the bot opened it.
        - unchecked: an export's head is not the recorded one, and the mirror has yet to say whose it is.
          GitHub announces a push before the mirror has recorded it.
        - foreign: the bot is the author, but has no record of pushing this head.
        """
        if not self.is_bot(self.pull.author):
            return "contributor"
        if self.pull.head_branch.startswith(BRANCH_PREFIXES):
            return "pick"
        if (export := self.export) and export.head == self.pull.head:
            return "export"
        if export and not export.finished and export.foreign != self.pull.head:
            return "unchecked"
        return "foreign"

    def is_bot(self, account: Account | None) -> bool:
        return account is not None and account.login == self.bot_login
