"""How often a piece of work has failed, for work that behaves differently once trouble lasts."""

from sqlalchemy import Connection, select

from bot.store.queue.keys import THE_ROW, Key, naming
from bot.store.tables import work


def failures_in_a_row(connection: Connection, key: Key) -> int:
    """Not counting the attempt that is under way."""
    return connection.scalar(select(work.c.failures).where(THE_ROW), naming(key)) or 0
