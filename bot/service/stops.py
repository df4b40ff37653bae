"""Stopping a landing at the last moment, since a fetch or a rate limit can follow the decision to land."""

from contextlib import AbstractContextManager

from sqlalchemy import Connection

from bot.service.context import Service
from bot.service.look import Look
from bot.service.write_checks import checked
from bot.store import stops


class Stopped(Exception):
    """A stop was stored after the decision to land, so the merge or the push was not sent."""


def unless_stopped(service: Service, seen: Look) -> AbstractContextManager[None]:
    """Inside, each write to GitHub and each push raises Stopped if a stop has been stored since this look."""
    snapshot, entries = seen.snapshot, seen.plan.entries
    relied_on = [
        grant.id
        for grant in snapshot.records.grants
        if grant.kind != "test" and grant.commit == snapshot.pull.head and grant.id not in entries.revoked
    ]
    objections = [
        one.id for one in (*snapshot.records.rulings, *entries.rulings) if one.outcome == "objection"
    ]

    def check(connection: Connection, write: str) -> Stopped | None:
        stop = stops.stopping(connection, snapshot.repo.id, snapshot.pull.number, relied_on, objections)
        return Stopped(f"{stop} came before {write}") if stop else None

    return checked(service.db, check)
