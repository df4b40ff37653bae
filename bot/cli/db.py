"""`pullwright db`: backup, restore and move."""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

import click

from bot.cli.operator import actor
from bot.cli.output import BadInput, CommandFailed, json_flag, print_json
from bot.cli.settings import operator_settings, reporting_store_errors
from bot.config.settings.environment import Settings
from bot.files import atomic_write, sync_folder
from bot.service.backup import operations as backups
from bot.service.backup import rows as backup_rows
from bot.service.backup.archive import BadBackup
from bot.service.backup.rows import Address
from bot.store.database import Database, StoreError, address
from bot.text.phrases import count

_PIPE = "-"
_AFTER_RESTORE = (
    "Every repository is now paused. What was done from the terminal or the pages since then is lost: "
    "pauses, signatures and their revocations. Repeat whatever is still needed, and then run "
    "`pullwright resume repo --all`. See docs/operating/backup.md."
)


def _address(url: str) -> Address:
    try:
        return address(url)
    except StoreError as error:
        raise BadInput(str(error)) from None


def _summary(copied: backups.Copied) -> dict[str, object]:
    return {"revision": copied.revision, "rows": copied.rows, "tables": copied.tables}


@click.group()
def command() -> None:
    """Back up, restore or move the database that PULLWRIGHT_DATABASE_URL or _DATA_DIR names."""


@contextmanager
def _new_file(path: Path) -> Iterator[IO[bytes]]:
    """Write a file that only its owner can read, and that appears only once it is complete."""
    with atomic_write(path, private=True) as file:
        yield file
    sync_folder(path.parent)


def _refuse_overwriting(path: Path, url: Address, force: bool) -> None:
    database = backup_rows.sqlite_file(url)
    if database and str(path.resolve()) in [f"{database.resolve()}{end}" for end in ("", "-wal", "-shm")]:
        raise BadInput(f"{path} is the database itself.")
    if path.exists() and not path.is_file():
        raise BadInput(f"{path} is not a plain file. Name a new file, or - for standard output.")
    if path.exists() and not force:
        raise CommandFailed(f"{path} exists. Name another file, or give --force.")


@command.command()
@click.argument("file")
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
@json_flag
def backup(file: str, force: bool, as_json: bool) -> None:
    """Write the database, as of one instant, to FILE, or with - to standard output.

    The server may be running. Logs, artifacts, keys and the server file are not included.
    """
    url = _address(operator_settings(with_key=False).database_url)
    if file == _PIPE and (as_json or sys.stdout.isatty()):
        raise click.UsageError("With -, standard output holds the backup: redirect it, and drop --json.")
    try:
        with reporting_store_errors(), ExitStack() as stack:
            if file != _PIPE:
                _refuse_overwriting(Path(file), url, force)
            output = sys.stdout.buffer if file == _PIPE else stack.enter_context(_new_file(Path(file)))
            copied = backups.back_up(url, output, datetime.now(UTC))
            output.flush()
    except OSError as error:
        raise CommandFailed(f"cannot write {file}: {error.strerror}") from None
    except BadBackup as error:
        raise CommandFailed(f"{file} {error}") from None
    try:
        backups.note_backup(url, file, copied, actor())
    except StoreError as error:
        click.echo(f"The backup is whole, but is not in the audit trail: {error}", err=True)
    if as_json:
        taken = {"taken_at": copied.taken_at.isoformat(), "sha256": copied.sha256}
        print_json({"file": file, **taken, **_summary(copied)})
    else:
        click.echo(f"Backed up {count(copied.rows, 'row')} to {file}.", err=file == _PIPE)


@command.command()
@click.argument("file")
@click.option("--replace", is_flag=True, help="Discard what is in the database now.")
@click.option("--dry-run", is_flag=True, help="Only check that FILE is whole. No database is touched.")
@json_flag
def restore(file: str, replace: bool, dry_run: bool, as_json: bool) -> None:
    """Load a backup from FILE, or with - from standard input: all of it or nothing.

    Stop every server first. Every repository is paused afterwards, and no job, import or command is
    repeated.
    """
    url = None if dry_run else _address(operator_settings(with_key=False).database_url)
    name = "standard input" if file == _PIPE else file
    try:
        with reporting_store_errors(), ExitStack() as stack:
            source = sys.stdin.buffer if file == _PIPE else stack.enter_context(Path(file).open("rb"))
            if url:
                copied = backups.restore(url, source, file, actor(), datetime.now(UTC), replace)
            else:
                copied = backups.verify(source)
    except BadBackup as error:
        raise BadInput(f"{name} {error}. Nothing was changed.") from None
    except OSError as error:
        raise BadInput(f"cannot use {error.filename or name}: {error.strerror}") from None
    if as_json:
        taken_at = copied.taken_at.isoformat()
        print_json({"file": file, "restored": not dry_run, "taken_at": taken_at, **_summary(copied)})
    else:
        what = f"{count(copied.rows, 'row')}, as they were at {copied.taken_at.astimezone(UTC):%F %T}Z"
        click.echo(f"{name} is whole: {what}." if dry_run else f"Restored {what}.")
    if not dry_run:
        click.echo(_AFTER_RESTORE, err=True)


def _past_time(_ctx: click.Context, _param: click.Parameter, text: str) -> datetime:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        time = None
    if time is None or time.tzinfo is None or time.year <= 1970 or time > datetime.now(UTC):
        raise click.BadParameter("give a past time with its zone, as in 2026-01-31T04:00:00Z")
    return time


@command.command("mark-restored")
@click.argument("time", callback=_past_time)
@json_flag
def mark_restored(time: datetime, as_json: bool) -> None:
    """Say that another tool has put the database back to TIME, so that nothing is repeated.

    For pg_restore, a disk's snapshot or a cloud's own backups. Run it before any server starts.
    It pauses every repository.
    """
    url, now = _address(operator_settings(with_key=False).database_url), datetime.now(UTC)
    with reporting_store_errors():
        backups.mark_restored(url, time, actor(), now)
    if as_json:
        print_json({"taken_at": time.isoformat(), "restored_at": now.isoformat()})
    else:
        click.echo(f"Marked as restored to {time.astimezone(UTC):%F %T}Z.")
    click.echo(_AFTER_RESTORE, err=True)


def _ends(settings: Settings, source: Path | None, target: str | None) -> tuple[Address, Address]:
    configured = _address(settings.database_url)
    file = source or backup_rows.sqlite_file(configured) or settings.data_dir / "pullwright.db"
    url = _address(target) if target else configured
    if backup_rows.sqlite_file(url):
        raise BadInput("Name the PostgreSQL database, with --to postgresql://... or PULLWRIGHT_DATABASE_URL.")
    return backup_rows.sqlite_address(file), url


def _copy_files(settings: Settings, url: Address) -> int:
    from bot.jobs.request import Outage
    from bot.service.runs.journal import move_files

    try:
        with closing(Database.open(url.render_as_string(hide_password=False))) as database:
            return asyncio.run(move_files(database, settings.data_dir, settings.storage_url))
    except (Outage, StoreError, OSError) as error:
        raise CommandFailed(
            f"the rows are in PostgreSQL, but not all of the runs' files are copied: {error}. "
            "Mend that, and run this again with --files-only."
        ) from None


def _check_storage(url: str) -> None:
    from bot.service.doctor.pools import check_storage

    if obstacle := asyncio.run(check_storage(url)):
        raise CommandFailed(f"nothing was moved: {obstacle.what}. {obstacle.remedy}")


@command.command()
@click.option(
    "--from", "source", type=click.Path(path_type=Path), help="The SQLite file. [default: the data folder's]"
)
@click.option("--to", "target", metavar="URL", help="An empty database. [default: PULLWRIGHT_DATABASE_URL]")
@click.option("--files-only", is_flag=True, help="The rows have been moved: copy only logs and artifacts.")
@json_flag
def move(source: Path | None, target: str | None, files_only: bool, as_json: bool) -> None:
    """Copy SQLite's data to PostgreSQL, and verify it. The SQLite file is kept, but no longer served.

    Stop the server first. With PULLWRIGHT_STORAGE_URL, logs and artifacts are copied there.
    """
    settings = operator_settings(with_key=False)
    old, new = _ends(settings, source, target)
    if settings.storage_url:
        _check_storage(settings.storage_url)
    with reporting_store_errors():
        if files_only:
            copied = backups.already_moved(new, datetime.now(UTC))
        else:
            copied = backups.move(old, new, actor(), datetime.now(UTC))
    runs = _copy_files(settings, new)
    if as_json:
        print_json({"from": old.database, "runs_copied": runs, **_summary(copied)})
    elif not files_only:
        click.echo(f"Moved {count(copied.rows, 'row')} to PostgreSQL, and verified them.")
    files = (
        f"Copied the logs and artifacts of {count(runs, 'run')} to the object store."
        if settings.storage_url
        else f"Logs and artifacts stay in {settings.data_dir / 'jobs'}, where no other machine has them. "
        "For more than one replica, set PULLWRIGHT_STORAGE_URL and run this again with --files-only."
    )
    click.echo(f"{files}\nServe from PostgreSQL from now on, and never again from {old.database}.", err=True)
