"""Stores what is decided only once for a default branch: re-run presses, and the check after a restore."""

from dataclasses import fields
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, Exists, exists, select

from bot.model.branch import BRANCH_NUMBER, PressOutcome
from bot.model.decisions.restores import RestoreCompared
from bot.model.deliveries import Delivery
from bot.model.restores import Restore
from bot.store import statements
from bot.store.tables import RERUN, branch_decisions, deliveries

_PRESS = "rerun:"
_DELIVERY = [deliveries.c[field.name] for field in fields(Delivery) if field.name in deliveries.c]


def _add(connection: Connection, repo_id: int, id: str, outcome: str, at: datetime) -> None:
    row = {"repo_id": repo_id, "id": id, "outcome": outcome, "at": at}
    statements.add_new(connection, branch_decisions, [row])


def _exists(repo_id: int | ColumnElement[int], id: str | ColumnElement[str]) -> Exists:
    return exists().where(branch_decisions.c.repo_id == repo_id, branch_decisions.c.id == id)


def new_presses(connection: Connection, repo_id: int, app_id: int) -> tuple[Delivery, ...]:
    """Return the undecided presses of our re-run buttons that may be about the branch's runs."""
    query = select(*_DELIVERY).where(
        deliveries.c.repo_id == repo_id,
        deliveries.c.pull.is_(None) | (deliveries.c.pull == BRANCH_NUMBER),
        RERUN,
        deliveries.c.app_id == app_id,
        ~_exists(repo_id, _PRESS + deliveries.c.id),
    )
    return tuple(Delivery(*row) for row in connection.execute(query.order_by(deliveries.c.serial)))


def add_press(connection: Connection, repo_id: int, press: Delivery, outcome: PressOutcome) -> None:
    _add(connection, repo_id, _PRESS + press.id, outcome, press.received_at)


def was_compared(repo_id: int | ColumnElement[int], restore: Restore) -> Exists:
    """Build the condition that the branch's runs have been compared with GitHub since this restore."""
    return _exists(repo_id, RestoreCompared(restore).id)


def add_comparison(connection: Connection, repo_id: int, restore: Restore, now: datetime) -> None:
    _add(connection, repo_id, RestoreCompared(restore).id, RestoreCompared.outcome, now)
