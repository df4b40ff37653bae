"""The kinds of decision that are made only once for a pull request, and how each is stored.

A decision is stored as a `DecisionRecord`: an id, an outcome and some strings. Only this module knows what
those mean. An instance of a class here names one decision, and converts its value to and from that record.
The ids, outcomes and details are a stored format: never change them.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar, Generic, Literal, TypeVar, cast, get_args

from bot.model.cla import Agreement
from bot.model.digests import Plain, digest
from bot.model.people import Account
from bot.model.records import DecisionRecord
from bot.model.restores import Restore

Value = TypeVar("Value")
# `opinion` is a review by someone who may not approve. `forgotten` is an act from before a restore that
# might have given something, and is not obeyed again.
ActOutcome = Literal["nothing", "accepted", "refused", "approval", "objection", "opinion", "forgotten"]
PeopleRequest = Literal["assign", "cc"]
ChoosingRule = Literal["assign", "reviewers", "owners"]
OBJECTION: ActOutcome = "objection"
_ACT_OUTCOMES = get_args(ActOutcome)


class Decision(ABC, Generic[Value]):
    """Names one decision, whose result is a `Value`."""

    id: str

    @abstractmethod
    def record(self, value: Value, at: datetime) -> DecisionRecord:
        """Build the record to store."""

    @abstractmethod
    def read(self, record: DecisionRecord) -> Value:
        """Return the value that a stored record has."""


class Marker(Decision[None]):
    """A decision with no value: all that counts is whether it was made, and when."""

    outcome: ClassVar[str]

    def record(self, value: None, at: datetime) -> DecisionRecord:
        return DecisionRecord(self.id, self.outcome, at)

    def read(self, record: DecisionRecord) -> None:
        return None


@dataclass(frozen=True)
class Judgement:
    """The result of judging an act."""

    outcome: ActOutcome
    answered: int | None = None
    """The id of the account that the bot answered, if it did."""
    reviewer: int | None = None
    """The id of a review's writer, whom GitHub stops naming once the account is deleted."""


class ActJudged(Decision[Judgement]):
    """A comment, review, label event or button press has been dealt with."""

    def __init__(self, act_id: str) -> None:
        self.id = act_id

    def record(self, value: Judgement, at: datetime) -> DecisionRecord:
        answered = () if value.answered is None else ("answered", str(value.answered))
        reviewer = () if value.reviewer is None else (f"writer:{value.reviewer}",)
        return DecisionRecord(self.id, value.outcome, at, (*answered, *reviewer))

    def read(self, record: DecisionRecord) -> Judgement:
        details = record.details
        reviewers = (int(one.removeprefix("writer:")) for one in details if one.startswith("writer:"))
        answered = int(details[1]) if details[:1] == ("answered",) else None
        return Judgement(cast(ActOutcome, record.outcome), answered, next(reviewers, None))

    @staticmethod
    def ids_with(outcome: ActOutcome, records: Iterable[DecisionRecord]) -> list[str]:
        """Return the ids of the acts with this outcome."""
        return [one.id for one in records if one.outcome == outcome]

    @classmethod
    def answered_since(cls, since: datetime, records: Iterable[DecisionRecord]) -> list[int]:
        """Return an account's id for each answer that the bot has given since then."""
        recent = (cls(one.id).read(one) for one in records if one.at > since and one.outcome in _ACT_OUTCOMES)
        return [one.answered for one in recent if one.answered is not None]


@dataclass(frozen=True)
class Reading:
    """The commands in one version of a text."""

    fingerprint: str
    written_at: datetime
    commands: tuple[str, ...]
    """A key for each command."""


class TextRead(Decision[Reading]):
    """A version of a description, comment or review has been read. Its versions are numbered from 0."""

    def __init__(self, source_id: str, version: int) -> None:
        self.id = f"text:{version}:{source_id}"

    def record(self, value: Reading, at: datetime) -> DecisionRecord:
        details = (value.fingerprint, value.written_at.isoformat(), *value.commands)
        return DecisionRecord(self.id, "read", at, details)

    def read(self, record: DecisionRecord) -> Reading:
        return Reading(record.details[0], datetime.fromisoformat(record.details[1]), record.details[2:])

    @classmethod
    def by_source(cls, records: Iterable[DecisionRecord]) -> dict[str, list[Reading]]:
        """Return each text's readings, oldest first."""
        found: dict[str, list[Reading]] = {}
        for one in records:
            if one.id.startswith("text:"):
                _, version, source_id = one.id.split(":", 2)
                found.setdefault(source_id, []).append(cls(source_id, int(version)).read(one))
        return found


class HoldLabelCounted(Marker):
    """Someone's adding of the hold label has been turned into a hold."""

    outcome = "held"

    def __init__(self, event_id: str) -> None:
        self.id = f"hold:{event_id}"


@dataclass(frozen=True)
class Doubt:
    """Acts that may have meant another commit, in words, and the commands that would do the same."""

    acts: tuple[str, ...]
    commands: tuple[str, ...]


class ActsDoubted(Decision[Doubt]):
    """What an answer said of one person's doubted acts on one head. The answers are numbered from 0."""

    def __init__(self, account_id: int, head: str, reason: str, serial: int) -> None:
        self.id = f"doubted:{account_id}:{head}:{digest(reason)}:{serial}"

    def record(self, value: Doubt, at: datetime) -> DecisionRecord:
        return DecisionRecord(self.id, "told", at, (*value.acts, "", *value.commands))

    def read(self, record: DecisionRecord) -> Doubt:
        gap = record.details.index("")
        return Doubt(record.details[:gap], record.details[gap + 1 :])


class AuthorTrust(Decision[bool]):
    """Whether the author is trusted for this head. `inputs` are the base and rules that this depends on."""

    def __init__(self, head: str, *inputs: Plain) -> None:
        self.id = f"trust:{head}:{digest(*inputs)}"

    def record(self, value: bool, at: datetime) -> DecisionRecord:
        return DecisionRecord(self.id, "trusted" if value else "untrusted", at)

    def read(self, record: DecisionRecord) -> bool:
        return record.outcome == "trusted"


class RebaseCompared(Decision[tuple[str, ...]]):
    """The first 50 paths in which the head differs from a rebase of an earlier commit, if any."""

    def __init__(self, earlier: str, head: str, base: str) -> None:
        self.id = f"rebase:{earlier}:{head}:{digest(base)}"

    def record(self, value: tuple[str, ...], at: datetime) -> DecisionRecord:
        return DecisionRecord(self.id, "changed" if value else "same", at, value[:50])

    def read(self, record: DecisionRecord) -> tuple[str, ...]:
        return record.details


class RunCancelled(Marker):
    """A person stopped this run, so the bot does not start it again by itself."""

    outcome = "cancelled"

    def __init__(self, run_id: str) -> None:
        self.id = f"cancel:{run_id}"


class FreshRunAsked(Marker):
    """Someone asked for this job to run on this head, so no earlier pass may be reused."""

    outcome = "asked"

    def __init__(self, head: str, job: str) -> None:
        self.id = f"afresh:{head}:{digest(job)}"


class ChipsAsked(Marker):
    """Someone asked for this job itself on this head, though it would wait for the merge queue."""

    outcome = "asked"

    def __init__(self, head: str, job: str) -> None:
        self.id = f"chips:{head}:{digest(job)}"


class RetestOwed(Marker):
    """This run failed on a red base that is green again, so its job runs once more."""

    outcome = "owed"

    def __init__(self, run_id: str) -> None:
        self.id = f"red-base:{run_id}"


class MovedToFront(Decision[tuple[Account, str]]):
    """Who moved the pull request to the front of the merge queue, and why."""

    def __init__(self, cause: str) -> None:
        self.id = f"front:{cause}"

    def record(self, value: tuple[Account, str], at: datetime) -> DecisionRecord:
        actor, reason = value
        return DecisionRecord(self.id, "prioritised", at, (str(actor.id), actor.login, reason))

    def read(self, record: DecisionRecord) -> tuple[Account, str]:
        id, login, reason = record.details
        return Account(int(id), login), reason

    @staticmethod
    def among(records: Iterable[DecisionRecord]) -> list[DecisionRecord]:
        return [one for one in records if one.outcome == "prioritised"]


class PeopleChosen(Decision[tuple[str, ...]]):
    """Whom a rule chose as assignees or reviewers. Each later `attempt` replaces people GitHub refused."""

    _OUTCOMES: ClassVar[dict[PeopleRequest, str]] = {"assign": "assigned", "cc": "requested"}

    def __init__(self, section: ChoosingRule, rule: Plain, attempt: int = 0) -> None:
        self.id = f"{section}:{digest(rule)}{':again' * attempt}"
        self.request: PeopleRequest = "assign" if section == "assign" else "cc"

    def record(self, value: tuple[str, ...], at: datetime) -> DecisionRecord:
        return DecisionRecord(self.id, self._OUTCOMES[self.request], at, value)

    def read(self, record: DecisionRecord) -> tuple[str, ...]:
        return record.details

    @classmethod
    def everyone(cls, request: PeopleRequest, records: Iterable[DecisionRecord]) -> list[str]:
        """Return the names that any rule has chosen for this kind of request."""
        return [name for one in records if one.outcome == cls._OUTCOMES[request] for name in one.details]


class PersonRefused(Marker):
    """GitHub would not assign this name, or ask it for a review."""

    outcome = "refused"

    def __init__(self, request: PeopleRequest, name: str) -> None:
        self.id = f"refused:{request}:{name.lower()}"


class CommentPosted(Marker):
    """A rule under `comments` has posted its text."""

    outcome = "posted"

    def __init__(self, rule: str) -> None:
        self.id = f"comment:{digest(rule)}"


class AuthorsTurnBegan(Marker):
    """The stale clock started. `earlier` counts the author's turns that ended since the last activity."""

    outcome = "began"

    def __init__(self, last_activity: datetime, earlier: int) -> None:
        self.id = f"turn:{last_activity.timestamp():.0f}:{earlier}"


class AuthorsTurnEnded(Marker):
    """The stale clock stopped, though no person had done anything."""

    outcome = "ended"

    def __init__(self, began: AuthorsTurnBegan) -> None:
        self.id = f"{began.id}:end"


class StaleReminded(Marker):
    """The author was reminded that nothing has happened since this time."""

    outcome = "reminded"

    def __init__(self, last_activity: datetime) -> None:
        self.id = f"stale:{last_activity.timestamp():.0f}"


class StaleClosed(Marker):
    """The pull request was closed because nothing followed this reminder."""

    outcome = "closed"

    def __init__(self, reminder: StaleReminded) -> None:
        self.id = f"{reminder.id}:close"


class AgreementShown(Decision[str]):
    """The head on which the bot first planned to show this text of an agreement."""

    def __init__(self, agreement: Agreement) -> None:
        self.id = f"cla-shown:{digest(agreement.id, agreement.version, agreement.sha256)}"

    def record(self, value: str, at: datetime) -> DecisionRecord:
        return DecisionRecord(self.id, "shown", at, (value,))

    def read(self, record: DecisionRecord) -> str:
        return record.details[0]


class AgreementCheckPlanned(Marker):
    """The check with this external id shows the agreement. Writing it may still fail."""

    outcome = "shown"

    def __init__(self, shown_id: str, external_id: str) -> None:
        self.id = f"{shown_id}:{external_id}"


class AgreementCheckWritten(Marker):
    """GitHub has had a check that shows the agreement. This outlasts the head that has the check."""

    outcome = "shown"

    def __init__(self, shown_id: str) -> None:
        self.id = f"{shown_id}:written"

    @classmethod
    def missing(cls, external_ids: Collection[str], records: Iterable[DecisionRecord]) -> Iterator[Marker]:
        """Yield those to store, now that GitHub has checks with these external ids."""
        stored = {one.id for one in records if one.id.startswith("cla-shown:")}
        for id in sorted(stored):
            planned = any(AgreementCheckPlanned(id, one).id in stored for one in external_ids)
            if planned and cls(id).id not in stored:
                yield cls(id)


class PartialLandingAnnounced(Marker):
    """A comment has said that this commit landed and left other work behind."""

    outcome = "told"

    def __init__(self, commit: str) -> None:
        self.id = f"landed-in-part:{commit}"


class ClosedAfterLanding(Marker):
    """The bot closed the pull request, since this commit landed and GitHub did not mark it as merged."""

    outcome = "closed"

    def __init__(self, commit: str) -> None:
        self.id = f"landed-but-open:{commit}"


class ParentFollowed(Marker):
    """The bot has asked GitHub to move the pull request to the base on which this parent landed."""

    outcome = "followed"

    def __init__(self, parent: int) -> None:
        self.id = f"followed:{parent}"


class RevertSeen(Decision[bool]):
    """This public commit reverts the pull request. The value says whether a comment has announced that."""

    def __init__(self, public_commit: str) -> None:
        self.id = f"reverted:{public_commit}"

    def record(self, value: bool, at: datetime) -> DecisionRecord:
        return DecisionRecord(self.id, "told" if value else "old", at)

    def read(self, record: DecisionRecord) -> bool:
        return record.outcome == "told"

    @staticmethod
    def any_since(since: datetime, records: Iterable[DecisionRecord]) -> bool:
        return any(one.id.startswith("reverted:") and one.at >= since for one in records)


class CherryPickAsked(Decision[Account]):
    """Who asked, before the landing, for a cherry-pick to this branch."""

    def __init__(self, act_id: str, branch: str) -> None:
        self.id = f"cherry-pick {act_id} {branch}"

    def record(self, value: Account, at: datetime) -> DecisionRecord:
        return DecisionRecord(self.id, "wished", at, (str(value.id), value.login))

    def read(self, record: DecisionRecord) -> Account:
        return Account(int(record.details[0]), record.details[1])

    @classmethod
    def among(cls, records: Iterable[DecisionRecord]) -> Iterator[tuple[str, str, Account, datetime]]:
        """Yield the act's id, the branch, the asker and the time of each."""
        for one in records:
            if one.outcome == "wished":
                _, act_id, branch = one.id.split(" ", 2)
                yield act_id, branch, cls(act_id, branch).read(one), one.at


class PickHandled(Marker):
    """A request for a revert or cherry-pick has been put in the outbox, or refused."""

    outcome = "handled"

    def __init__(self, cause: str) -> None:
        self.id = f"pick:{cause}"


class PickGranted(Marker):
    """The request behind the bot's commit has been turned into grants, so a withdrawn one stays withdrawn."""

    outcome = "granted"

    def __init__(self, commit: str) -> None:
        self.id = f"pick-granted:{commit}"


class PickBranchRemoved(Marker):
    """The deletion of the bot's branch, whose head has landed, has been put in the outbox."""

    outcome = "removed"

    def __init__(self, head: str) -> None:
        self.id = f"pick-branch:{head}"


class PushersSeen(Decision[tuple[str, ...]]):
    """The ids of the accounts that had pushed to the bot's revert or cherry-pick when this was its head."""

    def __init__(self, head: str) -> None:
        self.id = f"pushers:{head}"

    def record(self, value: tuple[str, ...], at: datetime) -> DecisionRecord:
        return DecisionRecord(self.id, "pushed", at, value)

    def read(self, record: DecisionRecord) -> tuple[str, ...]:
        return record.details

    @staticmethod
    def everyone(records: Iterable[DecisionRecord]) -> set[int]:
        return {int(id) for one in records if one.outcome == "pushed" for id in one.details if id.isdigit()}


class RestoreCompared(Marker):
    """The pull request, or the default branch, has been compared with GitHub since this restore."""

    outcome = "compared"

    def __init__(self, restore: Restore) -> None:
        self.id = f"restored:{restore.restored_at.timestamp():.0f}"


class ScheduleMark(Marker):
    """In shadow mode, a schedule's slots up to this record's time have been dealt with."""

    outcome = "scheduled"

    def __init__(self, schedule_id: str) -> None:
        self.id = schedule_id


def is_about_rights(record: DecisionRecord) -> bool:
    """Tell whether a record says only what rights someone had, so that it is as true in shadow as live."""
    return record.outcome in ("trusted", "untrusted", "objection", "opinion")
