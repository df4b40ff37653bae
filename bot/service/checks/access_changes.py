"""Schedules a new read of people's rights when GitHub announces that somebody may have lost some."""

from sqlalchemy import Connection

from bot.model.deliveries import Delivery
from bot.service.checks import store as verdict_store
from bot.store.work_queue import Key

# The actions of each event that can take a role or a team's membership away.
LOSSES = {
    "member": ("removed", "edited"),
    "membership": ("removed",),
    "organization": ("member_removed",),
    "team": ("deleted", "edited", "removed_from_repository"),
}


def sweeps_after(connection: Connection, delivery: Delivery) -> list[Key]:
    """Mark the affected rights as out of date. Return the sweeps that will read them again."""
    if delivery.action not in LOSSES[delivery.event] or delivery.installation is None:
        return []
    # A team's event can name one repository, and still change its members' rights in others.
    repo_id = delivery.repo_id if delivery.event == "member" else None
    return [
        Key("sweep", id) for id in verdict_store.expire_rights(connection, delivery.installation, repo_id)
    ]
