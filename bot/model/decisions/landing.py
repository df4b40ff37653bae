"""Decisions about what follows a landing."""

from collections.abc import Iterable
from datetime import datetime

from bot.model.decisions.base import Decision, Marker
from bot.model.records import DecisionRecord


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


class ClosedWithBase(Marker):
    """The author has been told how to undo this closing, which came with the deletion of the base branch."""

    outcome = "told"

    def __init__(self, event: str) -> None:
        self.id = f"closed-with-base:{event}"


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
