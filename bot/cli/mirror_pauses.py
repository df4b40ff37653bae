"""The server's stop button, as the `mirror` commands see it."""

import os
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bot.config.settings import secret_manager
from bot.config.settings.environment import BadSetting, read_settings
from bot.mirror.sides import SideName
from bot.model.controls import EVERY_REPO, AuditEntry, Part, Pause
from bot.model.problems import InvalidFile
from bot.text import pauses as text

if TYPE_CHECKING:
    from sqlalchemy import Connection

_GO_PAST = "add --ignore-pause"


class PushPaused(Exception):
    """A push was kept back. The message is the operator's, and says how to go on."""

    def __init__(self, message: str, public_reason: str = "The mirror is waiting for its operator.") -> None:
        super().__init__(message)
        self.public_reason = public_reason


@dataclass
class StopButton:
    """Asked before each push. It imports the database's libraries only where there is a server file."""

    file: Path
    landing: bool
    """Whether the command lands a pull request."""
    ignored: bool
    _passed: set[Pause] = field(default_factory=set)

    def __call__(self, side: SideName) -> None:
        parts: list[Part] = ["export" if side == "public" else "import"]
        try:
            os.environ.update(secret_manager.fetched(os.environ))
            if read_settings(os.environ, with_key=False).config:
                self._ask_the_server([*parts, "landing"] if self.landing else parts)
        except (BadSetting, InvalidFile, click.ClickException) as error:
            if not self.ignored:
                raise PushPaused(
                    f"cannot tell whether the mirror is paused: {error}\nMend that, or {_GO_PAST}."
                ) from None

    def _is_my_file(self, path: Path) -> bool:
        with suppress(OSError):
            return path.samefile(self.file)
        return False

    def _ask_the_server(self, parts: list[Part]) -> None:
        from bot.cli import settings as server
        from bot.config.server.schema import load_server
        from bot.store.database import Database

        settings = server.operator_settings(with_key=False)
        if not server.database_exists(settings):
            return
        for name, path in load_server(settings.config).mirrors.items():
            if self._is_my_file(path):
                with server.reporting_store_errors(), closing(Database.open(settings.database_url)) as db:
                    db.call(self._ask, name, path.name, parts)

    def _ask(self, connection: "Connection", name: str, file: str, parts: list[Part]) -> None:
        from bot.cli.operator import actor
        from bot.service.controls import pauses
        from bot.service.dashboard import queries as page_queries
        from bot.service.runs import store as run_store
        from bot.service.sync import store as sync_store
        from bot.store import audit

        # The mirror's own record comes first, as it still holds after the repository is renamed.
        known = page_queries.repo_named(connection, name)
        repo_id = sync_store.owner(connection, name, file) or (known.id if known else EVERY_REPO)
        if (pause := pauses.stopping(connection, repo_id, *parts)) is None or pause in self._passed:
            return
        said, target = text.plain(pause), pause.target
        if not self.ignored:
            what = f"{target.part} {run_store.repo_names(connection).get(target.repo_id, '--all')}"
            how = f"Run `pullwright resume {what}`, or to push all the same, {_GO_PAST}."
            raise PushPaused(f"{said} ({pause.actor}, {pause.since:%F %T}Z)\n{how}", said)
        entry = AuditEntry(datetime.now(UTC), "ignore-pause", actor(), repo_id or None, subject=target.part)
        audit.add(connection, entry)
        self._passed.add(pause)
        click.echo(f"Going past a pause. {said}", err=True)
