"""Reads who stands where in a merge queue."""

from dataclasses import replace
from datetime import datetime

from sqlalchemy import Connection, select

from bot.model.modes import EffectiveModes
from bot.model.pulls import Pull
from bot.model.queue.places import PlaceInLine
from bot.model.queue.records import QueueRecord
from bot.model.records import Records
from bot.policy.queue.places import places
from bot.service.pulls import landings
from bot.store.tables import merge_queues


def present(connection: Connection, repo_id: int, record: QueueRecord, now: datetime) -> list[PlaceInLine]:
    if record.in_shadow:
        return places(record, None, now)
    waiting = landings.in_queues(connection, repo_id)
    members = {number: one for number, one in waiting if one.base == record.base}
    return places(record, members, now)


def with_place(
    connection: Connection, repo_id: int, pull: Pull, records: Records, modes: EffectiveModes, now: datetime
) -> Records:
    """Add the pull request's place to its records. Outside shadow mode, only a member costs a query."""
    is_member = any(one.ticket and one.state == "wanted" for one in records.landings)
    if not (is_member or (modes.mode("landing") == "shadow" and modes.is_live("commands"))):
        return records
    own = merge_queues.c
    record = connection.scalar(select(own.record).where(own.repo_id == repo_id, own.base == pull.base))
    line = present(connection, repo_id, record, now) if record else []
    if not (record and (place := next((one for one in line if one.number == pull.number), None))):
        return records
    shown = (one for one in record.shown if (one.number, one.joined_at) == (place.number, place.joined_at))
    return replace(records, queue_place=place, shown_queue_place=next(shown, None))
