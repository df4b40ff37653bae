"""What names a row of work, in Python and in a statement."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

from sqlalchemy import and_, bindparam

from bot.store.clock import NOW
from bot.store.tables import work

Kind = Literal[
    "pull", "pushed", "branch", "sweep", "installations", "land", "runs", "catch_up", "notify", "prune"
]
KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(frozen=True, order=True)
class Key:
    kind: Kind
    repo_id: int = 0
    pull: int = 0


THE_ROW = and_(*(column == bindparam(f"the_{column.name}") for column in work.primary_key))
FREE = work.c.leased_until <= NOW


def naming(key: Key, **more: Any) -> dict[str, Any]:
    return {f"the_{name}": value for name, value in (vars(key) | more).items()}
