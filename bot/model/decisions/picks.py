"""Decisions about reverts and cherry-picks."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from bot.model.decisions.base import Decision, Marker
from bot.model.people import Account
from bot.model.records import DecisionRecord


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
