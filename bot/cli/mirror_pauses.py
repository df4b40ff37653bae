"""Makes the `mirror` commands obey the server's pauses."""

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
from bot.model.problems import InvalidFile

if TYPE_CHECKING:
    from bot.model.controls import Part, Pause
    from bot.store.database import Database

_GO_PAST = "add --ignore-pause"


class PushPaused(Exception):
    """A pause stopped a push. The message is for the operator, and says how to go on."""

    def __init__(self, message: str, public_reason: str = "The mirror is waiting for its operator.") -> None:
        super().__init__(message)
        self.public_reason = public_reason


@dataclass
class PauseGuard:
    """Called before each push, and raises PushPaused if a pause forbids it.

    The database's libraries are slow to import, so they are loaded only if there is a server file.
    """

    file: Path
    landing: bool
    """Whether the command lands a pull request."""
    ignored: bool
    _overridden: set["Pause"] = field(default_factory=set)
    """The pauses that were ignored already, so that each is audited once."""

    def __call__(self, side: SideName) -> None:
        parts: list[Part] = ["export" if side == "public" else "import"]
        try:
            os.environ.update(secret_manager.fetched(os.environ))
            if read_settings(os.environ, with_key=False).config:
                self._check_server_pauses([*parts, "landing"] if self.landing else parts)
        except (BadSetting, InvalidFile, click.ClickException) as error:
            if not self.ignored:
                raise PushPaused(
                    f"cannot tell whether the mirror is paused: {error}\nMend that, or {_GO_PAST}."
                ) from None

    def _is_my_file(self, path: Path) -> bool:
        with suppress(OSError):
            return path.samefile(self.file)
        return False

    def _check_server_pauses(self, parts: list["Part"]) -> None:
        from bot.cli import settings as server
        from bot.config.server.schema import load_server
        from bot.store.database import Database

        settings = server.operator_settings(with_key=False)
        if not server.database_exists(settings):
            return
        for name, path in load_server(settings.config).mirrors.items():
            if self._is_my_file(path):
                with server.reporting_store_errors(), closing(Database.open(settings.database_url)) as db:
                    self._check(db, name, path.name, parts)

    def _check(self, database: "Database", name: str, file: str, parts: list["Part"]) -> None:
        from bot.cli.operator import actor
        from bot.model.controls import AuditEntry
        from bot.service.sync.manual_push import stopping_pause
        from bot.store import audit, repos
        from bot.text import pauses as text

        repo_id, pause = database.call(stopping_pause, name, file, parts)
        if pause is None or pause in self._overridden:
            return
        said, target = text.plain(pause), pause.target
        if not self.ignored:
            what = f"{target.part} {database.call(repos.names).get(target.repo_id, '--all')}"
            how = f"Run `pullwright resume {what}`, or to push all the same, {_GO_PAST}."
            raise PushPaused(f"{said} ({pause.actor}, {pause.since:%F %T}Z)\n{how}", said)
        entry = AuditEntry(datetime.now(UTC), "ignore-pause", actor(), repo_id or None, subject=target.part)
        database.call(audit.add, entry)
        self._overridden.add(pause)
        click.echo(f"Going past a pause. {said}", err=True)
