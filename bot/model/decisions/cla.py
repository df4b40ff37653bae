"""Decisions that record which text of an agreement a pull request was shown."""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime

from bot.model.cla import Agreement
from bot.model.decisions.base import Decision, Marker
from bot.model.digests import digest
from bot.model.records import DecisionRecord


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
