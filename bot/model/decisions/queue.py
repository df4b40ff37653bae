"""Decisions about a pull request's side of the merge queue."""

from collections.abc import Iterable
from datetime import datetime

from bot.model.decisions.base import Decision, Marker
from bot.model.digests import digest
from bot.model.people import Account
from bot.model.records import DecisionRecord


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
