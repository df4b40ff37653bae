"""`pullwright audit`."""

from collections.abc import Mapping

import click

from bot.cli.operator import reporting_unknown_names
from bot.cli.output import json_flag, print_json
from bot.cli.settings import existing_database
from bot.model.controls import AuditEntry
from bot.service.controls.targets import repo_id_of
from bot.store import audit, repos
from bot.text.escape import one_line

_NUMBER = click.IntRange(0, 2**31 - 1)


def _as_json(entry: AuditEntry, names: Mapping[int, str]) -> dict[str, object]:
    fields = {name: value or None for name, value in vars(entry).items()}
    return fields | {"at": entry.at.isoformat(), "repo": names.get(entry.repo_id or 0)}


def _line(entry: AuditEntry, names: Mapping[int, str]) -> str:
    where = names.get(entry.repo_id or 0, "") + (f"#{entry.pull}" if entry.pull else "")
    parts = (entry.actor or "the bot", where, entry.subject, entry.commit[:12], entry.detail)
    words = "  ".join(one_line(part, 300) for part in parts if part)
    return f"{entry.serial:>6}  {entry.at:%F %T}Z  {entry.action:8}  {words}"


@click.command()
@click.option("--repo", metavar="OWNER/NAME", help="Only this repository's entries.")
@click.option("--pull", type=_NUMBER, metavar="N", help="Only this pull request's; needs --repo.")
@click.option("--limit", type=_NUMBER, metavar="N", default=50, show_default=True, help="The most to list.")
@click.option("--before", type=click.IntRange(0, 2**63 - 1), metavar="SERIAL", help="Start below this entry.")
@json_flag
def command(repo: str | None, pull: int | None, limit: int, before: int | None, as_json: bool) -> None:
    """List grants, overrides, revocations, syncs and operators' acts, newest first.

    It may show internal detail. The server need not be running.
    """
    if pull is not None and repo is None:
        raise click.UsageError("--pull needs --repo.")
    with existing_database() as database, reporting_unknown_names():
        repo_ids = None if repo is None else [database.call(repo_id_of, repo)]
        entries = database.call(audit.page, limit, before, repo_ids=repo_ids, pull=pull)
        names = database.call(repos.names)
    if as_json:
        print_json([_as_json(entry, names) for entry in entries])
        return
    for entry in entries:
        click.echo(_line(entry, names))
    if not entries:
        click.echo("No entries. PULLWRIGHT_DATA_DIR or _DATABASE_URL says where to look.", err=True)
