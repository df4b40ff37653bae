"""`pullwright cla`: the signatures on record. It needs the database, but not GitHub or a running server."""

from datetime import UTC, datetime

import click

from bot.cli.output import Refused, json_flag, print_json
from bot.cli.settings import existing_database
from bot.store import signatures

agreement_option = click.option("--agreement", help="Only this agreement.")


def _iso(at: datetime | None) -> str | None:
    return at.isoformat(timespec="seconds").replace("+00:00", "Z") if at else None


@click.group()
def command() -> None:
    """List and revoke signatures."""


@command.command("list")
@agreement_option
@json_flag
def list_signers(agreement: str | None, as_json: bool) -> None:
    """List who has signed, with a row for each person and agreement."""
    with existing_database() as database:
        found = database.call(signatures.signers)
    rows = [
        {
            "login": signer.signature.account.login,
            "id": signer.signature.account.id,
            "agreement": signer.signature.agreement,
            "version": signer.signature.version,
            "signed_at": _iso(signer.signature.at),
            "revoked_at": _iso(signer.revoked_at),
        }
        for signer in found
        if agreement in (None, signer.signature.agreement)
    ]
    if as_json:
        print_json(rows)
        return
    for row in rows:
        revoked = f"  revoked {row['revoked_at']}" if row["revoked_at"] else ""
        click.echo(
            f"{row['login']} ({row['id']})  {row['agreement']} {row['version']}  {row['signed_at']}{revoked}"
        )


@command.command()
@click.argument("person")
@agreement_option
@click.option("--reason", default="", help="Kept with the revocation.")
def revoke(person: str, agreement: str | None, reason: str) -> None:
    """Revoke a person's signatures. PERSON is the login that they signed under, or their numeric id."""
    with existing_database() as database:
        found = [
            signer.signature
            for signer in database.call(signatures.signers)
            if signer.revoked_at is None and agreement in (None, signer.signature.agreement)
            if person.removeprefix("@").lower()
            in (signer.signature.account.login.lower(), str(signer.signature.account.id))
        ]
        if len(ids := {signature.account.id for signature in found}) != 1:
            several = f"several accounts have signed as {person}; give one id of {sorted(ids)}"
            raise Refused(several if ids else f"{person} has no standing signature")
        for signature in found:
            database.call(signatures.revoke, signature, datetime.now(UTC), reason)
            click.echo(f"Revoked {signature.account.login}'s signature of {signature.agreement}.")
