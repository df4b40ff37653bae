"""Signers as rows, and as CSV that a spreadsheet will not run."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from bot.model.cla import Signer

_COLUMNS = ("login", "id", "agreement", "version", "signed_at", "revoked_at", "binding", "sha256", "evidence")
# Also after a semicolon, tab or line end, at which some spreadsheets start a new cell whatever the quoting.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])|^(?=[\t\r\n])")


def iso(at: datetime | None) -> str | None:
    return at.astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z") if at else None


def row(signer: Signer) -> dict[str, str | int | None]:
    newest = signer.newest
    return {
        "login": signer.login,
        "id": signer.id,
        "agreement": newest.agreement,
        "version": newest.version or None,
        "signed_at": iso(newest.at),
        "revoked_at": iso(signer.revoked_at),
        "binding": newest.claim.state if newest.claim else None,
    }


def line(signer: Signer) -> str:
    newest = signer.newest
    unbound = {"no_account": "no such account", "newer_account": "the account is newer than the signature"}
    id = signer.id or unbound.get(newest.claim.state if newest.claim else "", "id not yet known")
    parts = [f"{signer.login or '?'} ({id})", f"{newest.agreement} {newest.version}".strip()]
    parts += [
        iso(newest.at) or "no date",
        *([f"revoked {iso(signer.revoked_at)}"] if signer.revoked_at else []),
    ]
    return "  ".join(parts)


def _each_signature(signer: Signer) -> Iterator[Signer]:
    """Yield the signer as of each signature, oldest first, with the revocation that ended it."""
    for position, entry in enumerate(signer.entries):
        if entry.action == "sign":
            revocations = (later.at for later in signer.entries[position:] if later.action == "revoke")
            yield replace(
                signer,
                newest=entry,
                id=entry.owner,
                login=entry.login or None,
                revoked_at=next(revocations, None),
            )


def as_csv(signers: Sequence[Signer]) -> str:
    """Write a row for each signature, with only the details that were given with it."""
    signed = [one for signer in signers for one in _each_signature(signer)]
    keys = list(dict.fromkeys(key for one in signed for key in one.newest.details))
    table: list[list[object]] = [[*_COLUMNS, *(f"field:{key}" for key in keys)]]
    for one in signed:
        facts = [*row(one).values(), one.newest.sha256, one.newest.evidence]
        table.append([*facts, *map(one.newest.details.get, keys)])
    csv.writer(out := io.StringIO()).writerows(
        [_FORMULA.sub(r"\1'", "" if cell is None else str(cell)) for cell in cells] for cells in table
    )
    return out.getvalue()
