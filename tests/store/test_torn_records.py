"""A landing's last look reads a pull request's records while that pull request's own pass may write them."""

# ruff: noqa: F811

import asyncio
import threading

import pytest
from sqlalchemy import event

from bot.model.plan import Entries
from bot.model.records import DecisionRecord, Hold
from bot.service.pulls import records
from bot.store.repos import KnownRepo
from tests.policy.cases import AUTHOR, START, snapshot_of
from tests.store.test_side_by_side import db, left_open, someone_waits, url  # noqa: F401
from tests.support.waiting import until

pytestmark = pytest.mark.xdist_group("postgres")


async def test_an_act_is_never_read_as_ruled_on_without_the_hold_that_it_made(db):
    snapshot, midway, go_on_reading = snapshot_of(), threading.Event(), threading.Event()
    db.call(records.enter, snapshot, Entries(rulings=(DecisionRecord("earlier", "obeyed", START),)))
    held = Entries(rulings=(DecisionRecord("hold", "obeyed", START),), holds=(Hold("hold", AUTHOR, START),))
    entering, commit = await left_open(db, records.enter, snapshot, held)

    def load(connection):
        @event.listens_for(connection, "after_cursor_execute")
        def stall(_connection, _cursor, statement, *_):
            if "holds" in statement:
                midway.set()
                go_on_reading.wait(30)

        return records.load(connection, KnownRepo(1, "acme/widgets", 1, START), snapshot.pull, START, None)

    loading = asyncio.create_task(db.run(load))
    await until(lambda: midway.is_set() or db.run(someone_waits))
    commit.set()
    await entering
    go_on_reading.set()
    found = await loading
    assert ([one.id for one in found.rulings], [one.act for one in found.holds]) == (
        ["earlier", "hold"],
        ["hold"],
    )
