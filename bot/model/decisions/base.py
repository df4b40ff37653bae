"""The classes from which every decision derives."""

from abc import ABC, abstractmethod
from datetime import datetime
from typing import ClassVar, Generic, TypeVar

from bot.model.records import DecisionRecord

Value = TypeVar("Value")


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
