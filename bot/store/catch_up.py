"""How far GitHub's record of deliveries has been read."""

from dataclasses import fields

from sqlalchemy import Connection, select

from bot.model.deliveries import Mark
from bot.store.catch_up_tables import catch_up
from bot.store.database import insert


def mark(connection: Connection) -> Mark | None:
    row = connection.execute(select(*(catch_up.c[field.name] for field in fields(Mark)))).first()
    return Mark(*row) if row else None


def set_mark(connection: Connection, new: Mark) -> None:
    row = insert(connection, catch_up).values(id=1, **vars(new))
    connection.execute(row.on_conflict_do_update(index_elements=["id"], set_=vars(new)))
