"""Decisions about whom a head is trusted for, and whether grants carry over to it."""

from datetime import datetime

from bot.model.decisions.base import Decision
from bot.model.digests import Plain, digest
from bot.model.records import DecisionRecord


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


def is_about_rights(record: DecisionRecord) -> bool:
    """Tell whether a record says only what rights someone had, so that it is as true in shadow as live."""
    return record.outcome in ("trusted", "untrusted", "objection", "opinion")
