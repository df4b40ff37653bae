"""Every text that a server has offered for signing, so that a signature's hash always leads to its words."""

from collections.abc import Iterable
from dataclasses import fields
from datetime import datetime

from sqlalchemy import Connection, select

from bot.model.cla import Agreement, ServedText
from bot.store.database import insert
from bot.store.tables import agreement_texts as texts


def serve(connection: Connection, agreements: Iterable[Agreement], now: datetime) -> None:
    for one in agreements:
        row = vars(ServedText(one.id, one.version, one.sha256, one.text, now, now))
        new = insert(connection, texts).values(row)
        connection.execute(
            new.on_conflict_do_update(index_elements=list(texts.primary_key), set_={"last_served": now})
        )


def add_imported(connection: Connection, found: Iterable[ServedText]) -> None:
    for one in found:
        connection.execute(insert(connection, texts).values(vars(one)).on_conflict_do_nothing())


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
