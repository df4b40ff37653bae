"""Leases that run out and are never given back: work that kills its process, and work that only looks so."""

# ruff: noqa: F811

from datetime import UTC, datetime

import pytest
from sqlalchemy import update

from bot.service.backup import rows as backup_rows
from bot.store import work_queue
from bot.store.tables import work
from bot.store.work_queue import Key, Turns
from tests.store.test_store import KEY, claim, db, url  # noqa: F401

pytestmark = pytest.mark.xdist_group("postgres")


def die(connection):
    connection.execute(update(work).where(work.c.owner.is_not(None)).values(leased_until=1))


def end_the_rest(connection):
    connection.execute(update(work).values(leased_until=1, due_at=1))


def minutes_to_next_try(stuck):
    return round((stuck.next_try - datetime.now(UTC)).total_seconds() / 600) * 10


def test_work_that_kills_its_process_is_parked_and_its_neighbours_get_done(db):
    neighbours, done, deaths = [Key("pull", 1, number) for number in range(4)], [], 0
    for key in (*neighbours[:2], KEY, *neighbours[2:]):
        db.call(work_queue.make_due, key)
    while (claims := claim(db)) and deaths < 20:
        if KEY in [one.key for one in claims]:
            deaths += 1
            db.call(die)
        else:
            done += [one.key for one in claims]
            for one in claims:
                db.call(work_queue.release, one, None)
    while claims := claim(db):
        done += [one.key for one in claims]
        db.call(work_queue.release, claims[0], None)
    assert (sorted(done), deaths) == (neighbours, work_queue.PARK_AFTER_LAPSES)
    [stuck] = db.call(work_queue.failing)
    assert (stuck.key, stuck.parked, stuck.failures, minutes_to_next_try(stuck)) == (KEY, True, 6, 10)
    assert stuck.error.startswith("the server died during this work, 6 times in a row")
    assert db.call(work_queue.backlog) == {("pull", "failing"): 1, ("pull", "parked"): 1}
    assert not db.call(backup_rows._in_use)

    db.call(work_queue.make_due, KEY, cause="a comment")
    assert claim(db) == []
    db.call(end_the_rest)
    assert len(claim(db)) == 1
    db.call(die)
    assert claim(db) == []
    assert minutes_to_next_try(*db.call(work_queue.failing)) == 20
    assert db.call(work_queue.retry, KEY)
    assert [one.lapses for one in claim(db)] == [0]


def test_suspects_that_must_wait_keep_no_other_work_waiting(db):
    def fill(connection):
        row = {"kind": "pull", "repo_id": 1, "generation": 1, "due_at": 1, "leased_until": 0, "failures": 0}
        connection.execute(work.insert(), [row | {"pull": number, "lapses": 2} for number in range(50)])
        work_queue.make_due(connection, KEY)

    db.call(fill)
    claims, _ = db.call(work_queue.claim, ["pull"], "one", 2, 30, Turns(has_suspect=True))
    assert [one.key for one in claims] == [KEY]


def test_only_lapses_in_a_row_count_and_none_that_the_process_outlived(db):
    db.call(work_queue.make_due, KEY)
    [before_anyone_noticed] = claim(db)
    db.call(die)
    db.call(work_queue.excuse, before_anyone_noticed)
    [overtaken] = claim(db, "two")
    db.call(die)
    [killed] = claim(db, "three")
    db.call(work_queue.excuse, overtaken)
    assert db.call(work_queue.failing) == []
    assert claim(db) == []
    db.call(die)
    [failed] = claim(db, "four")
    db.call(work_queue.release, failed, 0, "GitHub said no")
    held = (before_anyone_noticed, overtaken, killed, failed, *claim(db))
    assert [one.lapses for one in held] == [0, 0, 1, 1, 0]
    assert [one.error for one in db.call(work_queue.failing)] == ["GitHub said no"]
