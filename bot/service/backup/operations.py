"""Backing up, restoring and moving a whole database. All of these functions block."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import IO

from sqlalchemy import URL, Connection, exc

from bot.model.controls import AuditEntry, Pause, Target
from bot.model.restores import Restore
from bot.service.backup import archive as backup_archive
from bot.service.backup import rows as backup_rows
from bot.service.backup.layouts import Unreadable, revision_of, revisions
from bot.service.controls import pauses
from bot.service.runs import recovery
from bot.store import audit
from bot.store.database import StoreError, migrate, moved_mark
from bot.text.restores import PAUSED


@dataclass(frozen=True)
class Copied:
    """A summary of what was backed up, restored or moved."""

    revision: str
    """The schema revision that the rows had, before any migration."""
    tables: dict[str, int]
    taken_at: datetime
    sha256: str = ""

    @property
    def rows(self) -> int:
        return sum(self.tables.values())


def _existing(url: URL) -> URL:
    """Refuse an SQLite file that does not exist, since connecting would create it."""
    if (file := backup_rows.sqlite_file(url)) and not file.is_file():
        raise StoreError(f"there is no database at {file}; PULLWRIGHT_DATA_DIR or _DATABASE_URL says where")
    return url


def _refuse_filled(connection: Connection, what: str, advice: str) -> None:
    if filled := backup_rows.filled_tables(connection):
        raise StoreError(f"{what} holds data (in {', '.join(filled[:5])}), so nothing was changed. {advice}")


def back_up(url: URL, file: IO[bytes], now: datetime) -> Copied:
    """Write a backup. The database is not migrated, so a newer release can back up an older one's."""
    with backup_rows.transaction(_existing(url), "the database", alone=False) as connection:
        found = backup_rows.read(connection)
        counts, checksum = backup_archive.write(file, found, now)
    return Copied(found.revision, counts, now, checksum)


def note_backup(url: URL, name: str, copied: Copied, actor: str) -> None:
    """Add a finished backup to the audit trail, unless the database has another release's schema."""
    with backup_rows.transaction(url, "the database", alone=False) as connection:
        current = revision_of(connection) == revisions()[0]
    if current:
        with backup_rows.transaction(url, "the database", alone=False) as connection:
            detail = f"{copied.rows} rows, checksum {copied.sha256}"
            audit.add(connection, AuditEntry(copied.taken_at, "backup", actor, subject=name, detail=detail))


def verify(file: IO[bytes]) -> Copied:
    """Read a whole backup without restoring it. Raises BadBackup if it is damaged."""
    reader = backup_archive.BackupReader(file)
    counts = {layout.name: sum(1 for _ in rows) for layout, rows in reader.contents.tables}
    return Copied(reader.contents.revision, counts, reader.taken_at)


def _mark(connection: Connection, taken_at: datetime, name: str, actor: str, now: datetime) -> None:
    """Record a restore, and pause every repository: the backup lacks any stop that came after it."""
    everything = Target("repo")
    if all(pause.target != everything for pause in pauses.read(connection).all):
        pauses.put(connection, Pause(everything, actor, PAUSED, now))
    # This machine's clock may be behind the one that made the backup.
    recovery.mark(connection, Restore(taken_at, max(now, taken_at)))
    detail = f"the database as it was at {taken_at.isoformat()}"
    audit.add(connection, AuditEntry(now, "restore", actor, subject=name, detail=detail))


def mark_restored(url: URL, taken_at: datetime, actor: str, now: datetime) -> None:
    """Record that another tool has put the database back to `taken_at`."""
    with backup_rows.transaction(_existing(url), "the database", alone=True) as connection:
        if revision_of(connection) is None:
            raise StoreError("Pullwright has never written to this database, so nothing was restored to it")
        migrate(connection)
        _mark(connection, taken_at, "by another tool", actor, now)


def _load(connection: Connection, reader: backup_archive.BackupReader) -> dict[str, int]:
    try:
        return backup_rows.load(connection, reader.contents)
    except exc.DBAPIError:
        # A row that the database refuses is most likely damage, which the checksum will name.
        reader.check_rest()
        raise


def restore(url: URL, file: IO[bytes], name: str, actor: str, now: datetime, replace: bool) -> Copied:
    """Load a backup in one transaction, and record the restore so that no work is repeated."""
    reader = backup_archive.BackupReader(file)
    if target := backup_rows.sqlite_file(url):
        target.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    try:
        with backup_rows.transaction(url, "the database", alone=True) as connection:
            if not replace:
                _refuse_filled(connection, "the database", "Back it up, and then give --replace.")
            counts = _load(connection, reader)
            _mark(connection, reader.taken_at, name, actor, now)
    except Unreadable as error:
        advice = f"move its files aside: {target}*" if target else "name an empty database"
        raise StoreError(f"{error}. To go back to the backup instead, {advice}") from error
    return Copied(reader.contents.revision, counts, reader.taken_at)


def move(source: URL, target: URL, actor: str, now: datetime) -> Copied:
    """Copy every row from SQLite to PostgreSQL.

    The source stays locked until the target has committed. Nothing can be lost, so this is not recorded as
    a restore.
    """
    with (
        backup_rows.transaction(_existing(source), "the SQLite database", alone=True) as reading,
        backup_rows.transaction(target, "the PostgreSQL database", alone=True) as writing,
    ):
        _refuse_filled(writing, "the PostgreSQL database", "Name an empty one.")
        found = backup_rows.read(reading)
        counts = backup_rows.load(writing, found)
        detail = f"{sum(counts.values())} rows, from SQLite to PostgreSQL"
        audit.add(writing, AuditEntry(now, "move", actor, subject=source.database or "", detail=detail))
    # A server that starts without the new URL would obey old commands again. It needs a writable folder too.
    with suppress(OSError):
        moved_mark(source).write_text(f"The rows were moved to PostgreSQL at {now.isoformat()}.\n")
    return Copied(found.revision, counts, now)


def already_moved(target: URL, now: datetime) -> Copied:
    """Check that the rows were moved. Copying files first would fill the database and block the move."""
    with backup_rows.transaction(target, "the PostgreSQL database", alone=False) as connection:
        if not (revision := revision_of(connection)) or not backup_rows.filled_tables(connection):
            raise StoreError("the PostgreSQL database is empty; run this without --files-only")
    return Copied(revision, {}, now)
