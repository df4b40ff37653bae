"""Turns, parking and the fence, on both databases."""

# ruff: noqa: F811

from contextlib import closing

import pytest
from sqlalchemy import select, text, update

from bot.store import database, engines, replicas, repos, work_queue
from bot.store.database import Database
from bot.store.tables import work
from bot.store.work_queue import Key, Turns, enqueue
from tests.policy.cases import START
from tests.store.test_store import KEY, claim, db, url  # noqa: F401

pytestmark = pytest.mark.xdist_group("postgres")


def fill(connection, installation, count, overdue):
    """Each installation has one repository, with the same id."""
    repos.remember(connection, installation, f"org-{installation}/repo", installation, START)
    for number in range(count):
        work_queue.make_due(connection, Key("pull", installation, number), -overdue)


def row_of_work(connection):
    return connection.execute(select(work)).one()


def taken(db, limit, turns=None):
    return [one.installation for one in db.call(work_queue.claim, ["pull"], "one", limit, 30, turns)[0]]


def test_installations_take_turns_however_long_the_first_ones_queue(db):
    for installation, count, overdue in [(1, 100, 900), (2, 1, 60), (3, 2, 30)]:
        db.call(fill, installation, count, overdue)
    assert taken(db, 1, Turns(last_served={1: 9, 2: 8, 3: 7})) == [3]
    assert taken(db, 4) == [1, 2, 3, 1]
    assert round(db.call(work_queue.oldest_due)["pull"], -2) == 900


def test_spare_slots_go_only_to_installations_that_hold_none(db):
    for installation in (1, 2):
        db.call(fill, installation, 5, 60 / installation)
    assert taken(db, 0, Turns({1: 8}, spare=4)) == [2]


def test_work_that_came_due_in_the_same_instant_goes_by_number(db):
    db.call(fill, 1, 10, 0)
    db.call(lambda connection: connection.execute(update(work).values(due_at=1)))
    assert [one.key.pull for one in claim(db)] == list(range(10))


def effort_of_a_claim(connection):
    """SQLite's steps, or the rows that PostgreSQL read."""
    if connection.dialect.name == "sqlite":
        steps = []
        connection.connection.set_progress_handler(lambda: steps.append(1), 10)
        work_queue.claim(connection, ["pull"], "one", 4)
        work_queue.waits(connection)
        return len(steps)
    read = text("SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'work'")
    connection.execute(text("ANALYZE work"))
    before = connection.scalar(read)
    work_queue.claim(connection, ["pull"], "one", 4)
    work_queue.waits(connection)
    return connection.scalar(read) - before


def test_a_claim_costs_no_more_with_five_times_the_backlog(db):
    efforts = []
    for count in (400, 2000):
        db.call(fill, 1, count, 900)
        db.call(fill, 2, 5, 1)
        efforts.append(db.call(effort_of_a_claim))
    assert 0 < efforts[1] < 1.5 * efforts[0]


def test_work_that_keeps_failing_is_parked_behind_other_work_until_it_is_retried(db):
    db.call(work_queue.make_due, KEY, cause="delivery")
    for _ in range(work_queue.PARK_AFTER):
        assert not any(one.parked for one in db.call(work_queue.failing))
        db.call(work_queue.release, claim(db)[0], 0, "it failed")
    db.call(work_queue.put_back, claim(db)[0], 0)
    [stuck] = db.call(work_queue.failing)
    assert (stuck.key, stuck.failures, stuck.error, stuck.parked) == (KEY, 10, "it failed", True)
    assert stuck.cause == "delivery"
    assert db.call(work_queue.backlog)["pull", "parked"] == 1

    db.call(work_queue.make_due, later := Key("pull", 1, 1))
    assert [one.key for one in db.call(work_queue.claim, ["pull"], "one", 1)[0]] == [later]
    assert [db.call(work_queue.retry, key) for key in (later, KEY, KEY)] == [False, True, False]
    assert claim(db)[0].failures == 0


def test_a_pass_names_the_delivery_that_asked_for_it_and_a_later_wake_up_none(db):
    db.call(work_queue.make_due, KEY, cause="first")
    db.call(work_queue.make_due, KEY)
    [held] = claim(db)
    db.call(work_queue.make_due, KEY, cause="second")
    db.call(work_queue.release, held, 0)
    [again] = claim(db)
    db.call(work_queue.release, again, 0)
    assert [held.cause, again.cause, claim(db)[0].cause] == ["first", "second", None]


def test_a_transaction_that_fails_makes_nothing_due(db):
    def fail(connection):
        work_queue.make_due(connection, KEY)
        raise LookupError

    with pytest.raises(LookupError):
        db.call(fail)
    db.call(work_queue.backlog)
    assert claim(db) == []


def test_work_that_an_earlier_release_stored_gets_its_installation(url):
    def as_of_then(connection):
        database.migrate(connection, "0002")
        connection.execute(text("INSERT INTO repos VALUES (1, 'acme/library', 5, true, 0, null, null)"))
        connection.execute(text("INSERT INTO work VALUES ('pull', 1, 7, 1, 0, null, 0, 2, 'it failed')"))

    with closing(Database(engines.create(database.address(url)))) as old:
        old.call(as_of_then)
    with closing(Database.open(url)) as db:
        assert [one.repo for one in db.call(work_queue.failing)] == ["acme/library"]
        assert [(one.key, one.installation) for one in claim(db)] == [(Key("pull", 1, 7), 5)]


def test_a_replica_counts_until_it_leaves_or_its_heartbeat_lapses(db):
    for id, seconds in [("alive", 30), ("silent", -1), ("long gone", -9999), ("leaving", 30)]:
        db.call(replicas.beat, id, "host:1", "1.0", seconds, False)
    db.call(replicas.leave, "leaving")
    db.call(replicas.beat, "alive", "host:1", "1.0", 30, True)
    assert [(one.id, one.draining) for one in db.call(replicas.live)] == [("alive", True)]
    assert db.call(replicas.count) == 1
    kept = db.call(lambda connection: set(connection.scalars(select(replicas.replicas.c.id))))
    assert kept == {"alive", "silent"}


def test_a_change_is_news_for_a_while_and_then_pruned(db):
    db.call(replicas.announce_change, "old")
    db.call(lambda connection: connection.execute(update(replicas.changes).values(at=1)))
    db.call(replicas.announce_change, "new")
    assert list(db.call(replicas.recent_changes, 60)) == ["new"]
    db.call(replicas.prune_changes)
    assert list(db.call(replicas.recent_changes, 1e10)) == ["new"]


def test_a_burst_puts_off_the_next_look_but_never_one_that_waits_for_a_worker(db):
    db.call(work_queue.make_due, KEY, -5)
    db.call(work_queue.make_due, KEY, 5, postpones=True)
    [held] = claim(db)
    db.call(work_queue.make_due, KEY, 300, postpones=True)
    db.call(work_queue.release, held, None)
    before = db.call(row_of_work).due_at
    db.call(lambda connection: connection.execute(update(work).values(due_at=before + 60, due_by=2e10)))
    db.call(work_queue.make_due, KEY, 600, postpones=True)
    assert db.call(work_queue.waits)["pull"] > 500


def test_replicas_that_take_turns_to_put_a_look_off_cannot_do_so_for_ever(db):
    db.call(work_queue.make_due, KEY, 60)
    db.call(work_queue.make_due, KEY, 600, postpones=True)
    limit = db.call(row_of_work).due_at
    db.call(work_queue.make_due, KEY, 600, postpones=True)
    assert db.call(row_of_work).due_at == limit
    assert db.call(work_queue.waits)["pull"] <= enqueue.LONGEST_POSTPONEMENT

    db.call(work_queue.make_due, KEY)
    claim(db)
    db.call(work_queue.make_due, KEY, 600, postpones=True)
    assert db.call(row_of_work).due_at > limit
