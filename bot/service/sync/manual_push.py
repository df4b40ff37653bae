"""Whether a pause stops a push that `pullwright mirror` makes outside the server."""

from collections.abc import Sequence

from sqlalchemy import Connection

from bot.model.controls import EVERY_REPO, Part, Pause
from bot.service.controls import pauses
from bot.service.sync import store as sync_store
from bot.store import repos


def stopping_pause(
    connection: Connection, repo_name: str, mirror_file: str, parts: Sequence[Part]
) -> tuple[int, Pause | None]:
    """Find the mirror's repository id, and the pause that stops one of these parts of it, if any."""
    # The mirror's own record comes first, since it stays right after the repository is renamed.
    known = repos.named(connection, repo_name)
    repo_id = sync_store.owner(connection, repo_name, mirror_file) or (known.id if known else EVERY_REPO)
    return repo_id, pauses.stopping(connection, repo_id, *parts)
