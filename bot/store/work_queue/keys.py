"""Defines the key of a row of work, and the parts of statements that the other modules share."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

from sqlalchemy import and_, bindparam, case

from bot.store.clock import NOW
from bot.store.tables import work

Kind = Literal[
    "pull", "pushed", "branch", "sweep", "installations", "land", "runs", "catch_up", "notify", "prune",
    "culprits",
]  # fmt: skip
KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(frozen=True, order=True)
class Key:
    kind: Kind
    repo_id: int = 0
    pull: int = 0


THE_ROW = and_(*(column == bindparam(f"the_{column.name}") for column in work.primary_key))
FREE = work.c.leased_until <= NOW
WELL = {"failures": 0, "lapses": 0, "error": None, "failing_since": None}
# A row that is leased to nobody is resting, and no event can have it claimed. These values end the rest.
AWAKE = {"leased_until": case((work.c.owner.is_(None), 0), else_=work.c.leased_until), "due_at": NOW}


def naming(key: Key, **more: Any) -> dict[str, Any]:
    return {f"the_{name}": value for name, value in (vars(key) | more).items()}
