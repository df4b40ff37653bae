"""Every text that a server has offered for signing, so that a signature's hash always leads to its words."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, replace
from datetime import datetime

from sqlalchemy import Connection, select

from bot.config.server.schema import ServerConfig
from bot.config.settings.environment import Settings
from bot.model.cla import Agreement, ServedText
from bot.store.database import insert
from bot.store.tables import agreement_texts as texts


def serve(connection: Connection, agreements: Iterable[Agreement], now: datetime) -> None:
    """Record that this server offers these agreements' texts now."""
    for one in agreements:
        row = vars(ServedText(one.id, one.version, one.sha256, one.text, now, now))
        new = insert(connection, texts).values(row)
        # An import may have brought other words under this hash, and only a server has the file to go by.
        changes = {"last_served": now, "text": one.text}
        connection.execute(new.on_conflict_do_update(index_elements=list(texts.primary_key), set_=changes))


def add_imported(connection: Connection, found: Iterable[ServedText]) -> None:
    """Store imported texts, keeping the earlier date of each.

    The order matters, because a signature without a version counts for the first one offered.
    """
    for one in found:
        new = insert(connection, texts).values(vars(one))
        connection.execute(
            new.on_conflict_do_update(
                index_elements=list(texts.primary_key),
                set_={"first_served": new.excluded.first_served},
                where=new.excluded.first_served < texts.c.first_served,
            )
        )


def served(connection: Connection) -> list[ServedText]:
    query = select(*(texts.c[field.name] for field in fields(ServedText)))
    return [
        ServedText(*row)
        for row in connection.execute(query.order_by(texts.c.first_served, texts.c.agreement))
    ]


def first_versions(connection: Connection) -> dict[str, str]:
    rows = connection.execute(
        select(texts.c.agreement, texts.c.version).order_by(texts.c.first_served.desc())
    )
    return {row.agreement: row.version for row in rows}


def last_version(connection: Connection, agreement: str) -> str | None:
    query = select(texts.c.version).where(texts.c.agreement == agreement)
    version: str | None = connection.scalar(query.order_by(texts.c.last_served.desc()).limit(1))
    return version


OfferedAgreements = Callable[[str], tuple[Agreement, ...]]
"""`offered`, with all but the repository's name filled in."""


def offered(
    config: ServerConfig, settings: Settings, agreements: Mapping[str, Agreement], repo: str
) -> tuple[Agreement, ...]:
    """List the agreements that this repository may ask for."""
    return tuple(
        replace(one, on_page=settings.offers_sign_in)
        for one in agreements.values()
        if config.allows_agreement(one.id, repo)
    )
