"""`pullwright cla`: the signatures on record. It needs the database, but not GitHub or a running server."""

import gc
import os
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import click
import msgspec

from bot.cli.output import BadInput, CommandFailed, json_flag, print_json, reporting_bad_files
from bot.cli.settings import existing_database, operator_settings, reporting_store_errors
from bot.config.loader.validation import did_you_mean
from bot.config.server.schema import load_server
from bot.model.cla import Signer
from bot.service.cla import agreements, records, signatures
from bot.service.cla.import_dates import Order
from bot.service.cla.import_file import ImportOptions, read_signatures
from bot.store.database import Database
from bot.text import signers as text
from bot.text.phrases import count

MAX_NOTES = 20
agreement_option = click.option("--agreement", metavar="ID", help="Only this agreement.")


@click.group()
@click.pass_context
def command(context: click.Context) -> None:
    """Import, list, export, revoke and erase signatures."""
    # A large record is many small values with no cycles. Collecting garbage would take a quarter of the time.
    gc.disable()
    context.call_on_close(gc.enable)


def _usual_version(agreement: str | None) -> str:
    """Find an agreement's current version: the server file's, or else the one that a server last offered."""
    if agreement is None:
        return ""
    if not agreement.strip() or not agreement.isprintable():
        raise BadInput("--agreement needs the agreement's name in the server file")
    with reporting_bad_files():
        defined = load_server(operator_settings(with_key=False).config).agreements
    if agreement in defined:
        return defined[agreement].version
    if defined:
        raise BadInput(f"The server file has no agreement `{agreement}`; {did_you_mean(agreement, defined)}")
    with existing_database() as database:
        return database.call(agreements.last_version, agreement) or ""


@command.command("import")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--agreement", metavar="ID", help="What they signed. Only a JSON export needs none.")
@click.option("--version", help="The version that they signed, if not the current one.")
@click.option("--dates", type=click.Choice(["day-first", "month-first"]), help="How to read 01/02/2024.")
@json_flag
def import_file(
    file: Path, agreement: str | None, version: str | None, dates: Order | None, as_json: bool
) -> None:
    """Add the signatures in another tool's export, a list of logins, or a Pullwright export.

    The whole file is imported or none of it, and importing it again changes nothing.
    """
    wanted = ImportOptions(agreement, datetime.now(UTC), version, _usual_version(agreement), dates)
    with reporting_bad_files():
        found = read_signatures(file, wanted)
    url = operator_settings(with_key=False).database_url
    with reporting_store_errors(), closing(Database.open(url)) as database:
        new, list_changes = database.call(records.import_archive, found.archive)
        if any(one.action == "erase" for one in new):
            database.call(signatures.drop_old_pages)
    for note in found.notes[:MAX_NOTES]:
        click.echo(note, err=True)
    if len(found.notes) > MAX_NOTES:
        click.echo(f"{file}: left out {len(found.notes) - MAX_NOTES:,} more rows", err=True)
    signed, revoked = (sum(one.action == action for one in new) for action in ("sign", "revoke"))
    known = len(found.archive.entries) - len(new)
    if as_json:
        counts = {"signatures": signed, "revocations": revoked, "list_changes": list_changes}
        print_json({"format": found.kind, **counts, "already_there": known, "left_out": len(found.notes)})
        return
    click.echo(
        f"Imported {count(signed, 'signature')} and {count(revoked, 'revocation')} from {found.kind}; "
        f"{known:,} already on record."
    )
    if any(not one.version for one in new):
        click.echo("No version was given, so they count for the first that a server offers.")
    if any(one.claim and one.claim.state == "pending" for one in new):
        click.echo("The server matches logins to accounts as soon as it can ask GitHub.")


@command.command("list")
@agreement_option
@json_flag
def list_signers(agreement: str | None, as_json: bool) -> None:
    """List who has signed, with a row for each person and agreement."""
    with existing_database() as database:
        found = database.call(signatures.signers, agreement)
    if as_json:
        print_json([text.row(signer) for signer in found])
    else:
        click.echo("\n".join(map(text.line, found)) or "Nobody has signed.", err=not found)


@command.command()
@agreement_option
@click.option(
    "--format", "kind", type=click.Choice(["csv", "json"]), help="By default CSV, or by FILE's ending."
)
@click.option("--output", "-o", type=click.Path(path_type=Path), metavar="FILE", help="Write to this file.")
@json_flag
def export(agreement: str | None, kind: str | None, output: Path | None, as_json: bool) -> None:
    """Write a row for each signature as CSV, or the whole record as JSON. Both have personal details."""
    if as_json and kind == "csv":
        raise click.UsageError("give one of --json and --format csv")
    as_json = as_json or kind == "json" or (not kind and output is not None and output.suffix == ".json")
    with existing_database() as database:
        if as_json:
            archive = database.call(records.export_archive, agreement)
            content = msgspec.json.format(msgspec.json.encode(archive)) + b"\n"
        else:
            # Without the byte-order mark, Excel takes a file for the machine's own encoding.
            table = text.as_csv(database.call(signatures.signers, agreement, details=True))
            content = table.encode("utf-8-sig" if output else "utf-8")
    if output is None:
        click.echo(content, nl=False)
        return
    try:
        with open(output, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(content)
    except OSError as error:
        raise CommandFailed(f"cannot write {output}: {error.strerror}") from None


def _find(database: Database, person: str, agreement: str | None) -> list[Signer]:
    try:
        return database.call(records.find_person, person, agreement)
    except records.AmbiguousLogin as error:
        raise CommandFailed(str(error)) from None


@command.command()
@click.argument("person")
@agreement_option
@click.option("--reason", default="", help="Kept with the revocation.")
def revoke(person: str, agreement: str | None, reason: str) -> None:
    """Revoke a person's signatures. PERSON is the login that they signed under, or their numeric id."""
    with existing_database() as database:
        if not (found := [one for one in _find(database, person, agreement) if one.revoked_at is None]):
            raise CommandFailed(f"{person} has no signature in force")
        for signer in found:
            database.call(signatures.revoke_signer, signer, datetime.now(UTC), reason)
            click.echo(f"Revoked {signer.login or signer.id}'s signature of {signer.newest.agreement}.")


@command.command()
@click.argument("person")
@agreement_option
@click.option("--reason", default="", help="Kept with the record of the erasure.")
def erase(person: str, agreement: str | None, reason: str) -> None:
    """Delete the personal details that came with a person's signatures. The signatures stay."""
    with existing_database() as database:
        if not (found := _find(database, person, agreement)):
            raise CommandFailed(f"{person} has not signed")
        erased = sum(database.call(signatures.erase, one, datetime.now(UTC), reason) for one in found)
        database.call(signatures.drop_old_pages)
    click.echo(f"Erased the details of {count(erased, 'signature')}. The fact of signing stays on record.")
