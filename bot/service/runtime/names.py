"""Ties each repository name in the server file to one repository, as a name can pass to another."""

from collections.abc import Iterable, Mapping

import structlog
from sqlalchemy import Connection, select

from bot.config.server.schema import ServerConfig
from bot.store import statements
from bot.store.tables import name_holders

log = structlog.get_logger()
TAKEN_OVER = (
    "This repository has a name that was another's. "
    "It runs no jobs until the operator gives its id under `repo_ids` in the server file."
)


def _exact(listed: Iterable[str]) -> set[str]:
    return {name.lower() for name in listed if "*" not in name}


def _provided_for(config: ServerConfig) -> set[str]:
    """Return the repositories that a pool, a secret or another job resource names with no wildcard."""
    sections = (config.pools, config.images, config.networks, config.caches)
    more = (config.secrets, config.identities, config.endpoints, config.accelerators)
    return _exact(name for section in (*sections, *more) for one in section.values() for name in one.repos)


def _holders(connection: Connection, config: ServerConfig, ids: Mapping[str, int]) -> dict[str, int | None]:
    """Return the id that each name is tied to, for the names that the server file lists exactly."""
    pinned = {name.lower(): id for name, id in config.repo_ids.items()}
    found: dict[str, int | None] = {}
    for name in sorted(ids.keys() & {*_provided_for(config), *pinned}):
        if name in pinned:
            hand_over_name(connection, name, pinned[name])
        found[name] = claim_name(connection, name, ids[name])
    return found


def is_held_by(connection: Connection, config: ServerConfig, name: str, repo_id: int) -> bool:
    """Tell whether a repository may use what the server file gives to `name`.

    `name` must be the repository's present name on GitHub.
    """
    return all(id == repo_id for id in _holders(connection, config, {name.lower(): repo_id}).values())


def note_installed(connection: Connection, config: ServerConfig, ids: Mapping[str, int]) -> None:
    """Tie each name to its repository at first sight, even if it never runs a job."""
    for name, holder in _holders(connection, config, ids).items():
        if holder != ids[name]:
            facts = {"repo": name, "repo_id": ids[name], "was": holder}
            log.warning("a name has passed to another repository, which runs no jobs; see repo_ids", **facts)


def warn_of_absent(config: ServerConfig, installed: Iterable[str]) -> None:
    agreed = (name for one in config.agreements.values() for name in one.repos)
    named = _provided_for(config) | _exact((*agreed, *config.mirrors, *config.modes, *config.repo_ids))
    if absent := sorted(named.difference(installed)):
        log.warning("the server file names repositories that are not installed; renamed?", repos=absent)


def name_holder(connection: Connection, name: str) -> int | None:
    found: int | None = connection.scalar(select(name_holders.c.repo_id).where(name_holders.c.name == name))
    return found


def claim_name(connection: Connection, name: str, repo_id: int) -> int | None:
    """Claim a name if it is free, and return the id of the repository that has it."""
    if (found := name_holder(connection, name)) is not None:
        return found
    statements.add_new(connection, name_holders, [{"name": name, "repo_id": repo_id}])
    return name_holder(connection, name)


def hand_over_name(connection: Connection, name: str, repo_id: int) -> None:
    statements.put(connection, name_holders, {"name": name, "repo_id": repo_id})
