"""Who is at the terminal, and which repository they mean."""

import getpass
import os

from sqlalchemy import Connection

from bot.cli.output import BadInput
from bot.config.loader.validation import did_you_mean
from bot.service.runs import store as run_store
from bot.store import repos


def actor() -> str:
    """The prefix keeps a local account's name from passing for a GitHub login."""
    try:
        return f"terminal:{os.environ.get('SUDO_USER') or getpass.getuser()}"
    except (KeyError, OSError):
        return f"terminal:{os.getuid()}"


def repo_id_of(connection: Connection, name: str) -> int:
    """Of two repositories that have had the name, the one on which the App is installed."""
    names = [
        *run_store.repo_names(connection).items(),
        *((one.id, one.name) for one in repos.active(connection)),
    ]
    ids = {known.lower(): id for id, known in names}
    if name.lower() not in ids:
        raise BadInput(f"Pullwright has not seen a repository `{name}`; {did_you_mean(name, ids)}")
    return ids[name.lower()]
