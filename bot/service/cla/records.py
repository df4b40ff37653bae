"""The operator's work on the whole CLA record: importing it, exporting it, and finding a person in it."""

from sqlalchemy import Connection

from bot.model.cla import Archive, SignatureEntry, Signer
from bot.service.cla import agreements, companies, signatures


class AmbiguousLogin(Exception):
    """Several accounts have signed under one login. The message lists their ids."""


def import_archive(connection: Connection, archive: Archive) -> tuple[list[SignatureEntry], int]:
    """Store what is new in an archive. Returns the new entries, and the number of new changes to lists."""
    agreements.add_imported(connection, archive.texts)
    changes = companies.add_imported(connection, archive.list_changes)
    return signatures.add_imported(connection, archive.entries), changes


def export_archive(connection: Connection, agreement: str | None) -> Archive:
    """Read the record of one agreement, or of all, with the signers' personal details."""
    entries = signatures.with_details(connection, signatures.entries(connection))
    changes = companies.history(connection)
    return Archive(
        entries=tuple(one for one in entries if agreement in (None, one.agreement)),
        list_changes=tuple(one for one in changes if agreement in (None, one.listing.agreement)),
        texts=tuple(one for one in agreements.served(connection) if agreement in (None, one.agreement)),
    )


def find_person(connection: Connection, person: str, agreement: str | None) -> list[Signer]:
    """Find what one person has signed. `@123` is a login; `123` is an id if a signer has that id."""
    everyone, login = signatures.signers(connection, agreement), person.removeprefix("@").lower()
    if by_id := [one for one in everyone if one.id and str(one.id) == person]:
        return by_id
    named = [one for one in everyone if login and login in (entry.login.lower() for entry in one.entries)]
    if len(ids := {one.id for one in named if one.id}) > 1:
        raise AmbiguousLogin(f"several accounts have signed as {person}; give one id of {sorted(ids)}")
    return [one for one in everyone if one.id in ids] + [one for one in named if not one.id]
