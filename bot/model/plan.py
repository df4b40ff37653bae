"""Defines the plan: what should be true of a pull request, and why."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from bot.model.cla import Signature
from bot.model.digests import Tagged
from bot.model.merge_groups import GroupMember
from bot.model.modes import Feature
from bot.model.people import Account
from bot.model.problems import Place, Problem
from bot.model.pulls import CheckStatus
from bot.model.queue.records import Ticket
from bot.model.records import DecisionRecord, Grant, Hold, Landing, OutboxItem
from bot.model.runs import Run, RunRequest
from bot.model.snapshot import Question
from bot.model.turns import Cause, Owner, Stage
from bot.model.wording import as_first_worded

GateState = Literal["passed", "waiting", "failed"]


@dataclass(frozen=True)
class Gate:
    """One condition for landing. `summary` and `next_step` are Markdown."""

    name: str
    state: GateState
    summary: str
    next_step: str = ""
    """Who can clear it, and how."""
    since: datetime | None = None
    place: Place | None = None
    required: bool = True
    feature: Feature = "status"
    cause: Cause | None = None
    """Why it has not passed."""
    people: tuple[str, ...] = ()
    """The logins and organisation/team names that it waits for, if it is not anyone in the owner's role."""

    @property
    def owner(self) -> Owner:
        return self.cause.owner if self.cause else "nobody"

    @property
    def counts(self) -> bool:
        """Whether it has a say in whose turn it is. A question to the author has, though optional."""
        return self.required or self.cause is Cause.AWAITING_RESPONSE


@dataclass(frozen=True)
class Turn:
    """Who must act next on an open pull request."""

    owner: Owner
    stage: Stage
    people: tuple[str, ...] = ()
    gates: tuple[Gate, ...] = ()
    """The open gates that make it their turn."""


@dataclass(frozen=True)
class Label:
    """The wanted state of a label that the rules own."""

    name: str
    present: bool
    reason: str
    place: Place | None = None
    color: str = "ededed"
    description: str = ""


@dataclass(frozen=True)
class Check:
    name: str
    status: CheckStatus
    conclusion: str | None
    title: str
    summary: str
    annotations: tuple[Problem, ...] = ()
    details_url: str | None = None

    @property
    def for_digest(self) -> Tagged:
        """Return the values that the external id is made of.

        A change here rewrites the checks of every open pull request.
        """
        return Tagged(
            "Check",
            name=self.name,
            status=self.status,
            conclusion=self.conclusion,
            title=as_first_worded(self.title),
            summary=as_first_worded(self.summary),
            annotations=tuple(problem.for_digest for problem in self.annotations),
            details_url=self.details_url,
        )


@dataclass(frozen=True)
class Size:
    lines: int
    label: str | None


@dataclass(frozen=True)
class Entries:
    """What a reconcile adds to the records. It is stored in one transaction, before any write to GitHub."""

    rulings: tuple[DecisionRecord, ...] = ()
    grants: tuple[Grant, ...] = ()
    revoked: tuple[str, ...] = ()
    holds: tuple[Hold, ...] = ()
    lifted: tuple[str, ...] = ()
    signatures: tuple[Signature, ...] = ()
    errands: tuple[OutboxItem, ...] = ()
    runs: tuple[RunRequest, ...] = ()
    cancels: tuple[tuple[str, str], ...] = ()
    """The runs to cancel, each as its id and the reason."""
    stand_ins: tuple[Run, ...] = ()
    """After a restore, the runs that are known only from their checks."""
    found_landing: Landing | None = None
    """After a restore, the import that is known only from its check."""
    landing: Landing | None = None


@dataclass(frozen=True)
class Plan:
    size: Size | None = None
    labels: tuple[Label, ...] = ()
    jobs: tuple[str, ...] = ()
    """The jobs whose conditions are true, whoever may start them."""
    owners: dict[str, tuple[str, ...]] = field(default_factory=dict)
    gates: tuple[Gate, ...] = ()
    ready: bool = False
    """Every gate has passed for the head, but for the merge queue's."""
    group_member: GroupMember | None = None
    group_checks: tuple[Check, ...] = ()
    """For its group in GitHub's own merge queue: the checks that differ from the head's."""
    ticket: Ticket | None = None
    """What the head must pass in the merge queue. None where the rules leave nothing to test there."""
    checks: tuple[Check, ...] = ()
    status: str | None = None
    """The status comment."""
    status_as_released: str = ""
    """The same facts in an earlier layout. A comment that reads so is left alone until they change."""
    column: str | None = None
    entries: Entries = Entries()
    questions: tuple[Question, ...] = ()
    """The questions that the snapshot had no answer to. What depends on them is left as it is, or pending."""
    wake_at: datetime | None = None
    givers: tuple[Account, ...] = ()
    """The people whose grants make some check green. It stays so only while they keep their rights."""
