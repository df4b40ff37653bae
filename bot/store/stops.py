"""Whether anything has been stored that stops a landing."""

from collections.abc import Collection

from sqlalchemy import Connection, select

from bot.store import pulls
from bot.store.pulls import of_pull
from bot.store.tables import grants, holds, rulings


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
            of_pull(rulings, repo_id, pull), rulings.c.outcome == "objection", rulings.c.id.not_in(objections)
        ),
        "a withdrawn permission": select(grants.c.id).where(
            of_pull(grants, repo_id, pull), grants.c.id.in_(relied_on), grants.c.revoked_at.is_not(None)
        ),
    }
    for stop, query in found.items():
        if connection.execute(query.limit(1)).first():
            return stop
    seen = pulls.find(connection, repo_id, pull)
    return "the pull request's closing" if seen and not seen.open else None
