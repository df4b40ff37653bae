"""Decisions of the rules that act once: assignees, reviewers and comments."""

from collections.abc import Iterable
from datetime import datetime
from typing import ClassVar, Literal

from bot.model.decisions.base import Decision, Marker
from bot.model.digests import Plain, digest
from bot.model.records import DecisionRecord

PeopleRequest = Literal["assign", "cc"]
ChoosingRule = Literal["assign", "reviewers", "owners"]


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
