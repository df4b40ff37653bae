"""A long past, made by copying what a store holds about pull requests that are over."""

from datetime import datetime, timedelta

from sqlalchemy import select

from bot.store.tables import metadata

FIRST_COPY = 1_000_000
# Older than the scheduler's memory of usage, and not yet due for pruning.
AGE = timedelta(days=20)


def past_of(connection):
    """Rows by table: all that belongs to a pull request or to a run."""
    wanted = (table for table in metadata.sorted_tables if {"pull", "run_id"} & set(table.c.keys()))
    return {
        table: [row._asdict() for row in connection.execute(select(table))]
        for table in wanted
        if table.name != "work"
    }


def _copy(row, number):
    texts = ("id", "run_id", "commit", "head", "tree", "once")
    changes = {name: f"{number}-{row[name]}" for name in texts if isinstance(row.get(name), str)}
    changes |= {"pull": FIRST_COPY + number} if row.get("pull") else {}
    return row | changes


def _aged(row, repo_id):
    changes = {name: at - AGE for name, at in row.items() if isinstance(at, datetime)}
    changes |= {"repo_id": repo_id} if row.get("repo_id") else {}
    return {name: value for name, value in (row | changes).items() if name != "serial"}


def add_copies(connection, past, times, repo_id):
    for table, rows in past.items():
        # Rows of no pull request and with no id of their own cannot be told from their copies.
        rows = [_aged(row, repo_id) for row in rows if row.get("pull") or row.get("run_id") or row.get("id")]
        for start in range(0, times if rows else 0, 500):
            numbers = range(start, min(times, start + 500))
            connection.execute(table.insert(), [_copy(row, n) for n in numbers for row in rows])
