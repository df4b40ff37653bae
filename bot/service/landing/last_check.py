"""Stops a landing at the last moment. A fetch or a rate limit can delay the write after the decision."""

from collections.abc import Collection
from contextlib import AbstractContextManager

from sqlalchemy import Connection, select

from bot.model.decisions.acts import OBJECTION, ActJudged
from bot.service.pulls import store as pull_store
from bot.service.pulls.snapshot import Evaluation
from bot.service.runtime.guards import checked
from bot.store.database import Database
from bot.store.statements import of_pull
from bot.store.tables import grants, holds, rulings


class LandingStopped(Exception):
    """A stop was stored after the decision to land, so the merge or the push was not sent."""


def unless_stopped(db: Database, seen: Evaluation) -> AbstractContextManager[None]:
    """In this block, a merge or a push raises LandingStopped if a stop was stored after the evaluation."""
    snapshot, entries = seen.snapshot, seen.plan.entries
    relied_on = [
        grant.id
        for grant in snapshot.records.grants
        if grant.kind not in ("test", "try")
        and grant.commit == snapshot.pull.head
        and grant.id not in entries.revoked
    ]
    objections = ActJudged.ids_with(OBJECTION, (*snapshot.records.rulings, *entries.rulings))

    def check(connection: Connection, write: str) -> LandingStopped | None:
        stop = stopping(connection, snapshot.repo.id, snapshot.pull.number, relied_on, objections)
        return LandingStopped(f"{stop} came before {write}") if stop else None

    return checked(db, check)


def stopping(
    connection: Connection, repo_id: int, pull: int, relied_on: Collection[str], objections: Collection[str]
) -> str | None:
    """What stops the landing now, if anything does.

    `relied_on` are the ids of the grants with which it was decided, and `objections` those of the requests
    for changes that were known then.
    """
    found = {
        "a hold": select(holds.c.id).where(of_pull(holds, repo_id, pull), holds.c.lifted_at.is_(None)),
        "a request for changes": select(rulings.c.id).where(
            of_pull(rulings, repo_id, pull), rulings.c.outcome == OBJECTION, rulings.c.id.not_in(objections)
        ),
        "a withdrawn permission": select(grants.c.id).where(
            of_pull(grants, repo_id, pull), grants.c.id.in_(relied_on), grants.c.revoked_at.is_not(None)
        ),
    }
    for stop, query in found.items():
        if connection.execute(query.limit(1)).first():
            return stop
    seen = pull_store.find(connection, repo_id, pull)
    return "the pull request's closing" if seen and not seen.open else None
