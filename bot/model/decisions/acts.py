"""Decisions about people's acts: comments, reviews, labels and buttons."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, cast, get_args

from bot.model.decisions.base import Decision, Marker
from bot.model.digests import digest
from bot.model.records import DecisionRecord

# `opinion` is a review by someone who may not approve. `forgotten` is an act from before a restore that
# might have given something, and is not obeyed again.
ActOutcome = Literal["nothing", "accepted", "refused", "approval", "objection", "opinion", "forgotten"]
OBJECTION: ActOutcome = "objection"
_ACT_OUTCOMES = get_args(ActOutcome)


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
