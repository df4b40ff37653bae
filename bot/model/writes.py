"""Defines the writes that make GitHub show a plan. Each write is safe to repeat."""

from dataclasses import dataclass

from bot.model.plan import Check, Label
from bot.model.records import OutboxItem


@dataclass(frozen=True)
class AddLabels:
    labels: tuple[Label, ...]


@dataclass(frozen=True)
class RemoveLabel:
    name: str


@dataclass(frozen=True)
class PutCheck:
    check: Check
    commit: str
    external_id: str
    replaces: int | None
    """The check run to update, or None to create one."""
    withdraws_pass: bool = False
    """Whether this replaces a green check that is no longer right.

    No cap on writes may delay such a write.
    """


@dataclass(frozen=True)
class PutComment:
    body: str
    replaces: int | None = None


@dataclass(frozen=True)
class DeleteComment:
    id: int


@dataclass(frozen=True)
class MoveCard:
    project: int
    field: str
    column: str


Write = AddLabels | RemoveLabel | PutCheck | PutComment | DeleteComment | MoveCard | OutboxItem

_KINDS: dict[type[Write], str] = {
    AddLabels: "AddLabels",
    RemoveLabel: "RemoveLabel",
    PutCheck: "PutCheck",
    PutComment: "PutComment",
    DeleteComment: "DeleteComment",
    MoveCard: "MoveCard",
    OutboxItem: "Errand",
}


def write_kind(write: Write) -> str:
    """Return the write's name in metrics and logs.

    Operators query by it, so it stays if a class is renamed.
    """
    return _KINDS[type(write)]
