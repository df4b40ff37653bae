"""What is remembered of a default branch besides its runs: rulings, under a number no pull request has."""

from collections.abc import Mapping
from dataclasses import fields
from datetime import datetime

from sqlalchemy import Connection, delete, exists, select

from bot.model.deliveries import Delivery
from bot.store.database import insert
from bot.store.statements import of_pull
from bot.store.tables import RERUN, deliveries, rulings

NO_PULL = 0
_MARK = "scheduled"
_PRESS = "rerun:"
_DELIVERY = [deliveries.c[field.name] for field in fields(Delivery) if field.name in deliveries.c]


def _rule(connection: Connection, repo_id: int, id: str, outcome: str, at: datetime) -> bool:
    new = insert(connection, rulings).values(
        repo_id=repo_id, pull=NO_PULL, id=id, outcome=outcome, at=at, details=()
    )
    return connection.scalar(new.on_conflict_do_nothing().returning(rulings.c.id)) is not None


def marks(connection: Connection, repo_id: int) -> dict[str, datetime]:
    """For each schedule, the time up to which its slots have been dealt with."""
    query = select(rulings).where(of_pull(rulings, repo_id, NO_PULL), rulings.c.outcome == _MARK)
    return {row.id: row.at for row in connection.execute(query)}


def set_marks(connection: Connection, repo_id: int, wanted: Mapping[str, datetime]) -> None:
    connection.execute(delete(rulings).where(of_pull(rulings, repo_id, NO_PULL), rulings.c.outcome == _MARK))
    for id, at in wanted.items():
        _rule(connection, repo_id, id, _MARK, at)


def new_presses(connection: Connection, repo_id: int, app_id: int) -> list[Delivery]:
    """Presses of our re-run buttons that may be about the branch's runs, and have no ruling yet."""
    ruled = exists().where(of_pull(rulings, repo_id, NO_PULL), rulings.c.id == _PRESS + deliveries.c.id)
    query = select(*_DELIVERY).where(
        deliveries.c.repo_id == repo_id,
        deliveries.c.pull.is_(None) | (deliveries.c.pull == NO_PULL),
        RERUN,
        deliveries.c.app_id == app_id,
        ~ruled,
    )
    return [Delivery(*row) for row in connection.execute(query.order_by(deliveries.c.serial))]


def rule_on_press(connection: Connection, repo_id: int, press: Delivery, outcome: str) -> bool:
    """False if it had a ruling already."""
    return _rule(connection, repo_id, _PRESS + press.id, outcome, press.received_at)
