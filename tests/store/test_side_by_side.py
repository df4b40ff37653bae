"""What only PostgreSQL can get wrong: transactions that overlap, stall or lose their connection."""

import asyncio
import threading
from contextlib import closing
from dataclasses import replace

import psycopg
import pytest
from sqlalchemy import text, update

from bot.model.cla import Agreement, Signature
from bot.model.plan import Entries
from bot.service.cla import signatures
from bot.service.pulls import records
from bot.store import engines, replicas, repos, tables, work_queue
from bot.store.database import Database, StoreError
from bot.store.work_queue import Key
from tests.policy.cases import AUTHOR, START, snapshot_of
from tests.store.test_store import KEY, claim
from tests.support.postgres import shared_postgres
from tests.support.waiting import until

pytestmark = pytest.mark.xdist_group("postgres")


@pytest.fixture
def url(request):
    return shared_postgres(request.config).new_database()


@pytest.fixture
def db(url):
    with closing(Database.open(url, stall_seconds=60)) as database:
        yield database


async def left_open(db, function, *args):
    """Run a function up to its commit. Gives the task, and the event that lets it go on."""
    reached, go_on = threading.Event(), threading.Event()

    def stall(connection):
        function(connection, *args)
        reached.set()
        go_on.wait(30)

    task = asyncio.create_task(db.run(stall))
    await until(reached.is_set)
    return task, go_on


def someone_waits(connection):
    return connection.scalar(text("SELECT count(*) FROM pg_locks WHERE NOT granted"))


async def test_nobody_takes_a_row_in_the_middle_of_its_holders_transaction_yet_events_get_through(db):
    db.call(work_queue.make_due, KEY)
    [held] = claim(db)
    db.call(lambda connection: connection.execute(update(tables.work).values(leased_until=1)))
    task, go_on = await left_open(db, work_queue.has_lease, held)
    await db.run_promptly(work_queue.make_due, KEY)
    assert claim(db, "two") == []
    go_on.set()
    await task
    assert len(claim(db, "two")) == 1
    assert not db.call(work_queue.has_lease, held)


async def test_replicas_that_claim_and_make_due_in_any_order_share_the_work_and_never_deadlock(db):
    keys, attempts = [Key("pull", 1, number) for number in range(40)], []

    def make_due(connection, keys):
        attempts.append(1)
        for key in keys:
            work_queue.make_due(connection, key)

    await asyncio.gather(*(db.run(make_due, keys[::step]) for step in (1, -1) * 4))
    rounds = await asyncio.gather(*(db.run(work_queue.claim, ["pull"], str(owner), 10) for owner in range(8)))
    assert sorted(one.key for claims, _ in rounds for one in claims) == keys
    assert len(attempts) == 8


async def test_the_victim_of_a_deadlock_is_run_again(db):
    both, attempts = threading.Barrier(2), []

    def cross(connection, first, second):
        attempts.append(first)
        repos.remember(connection, first, "acme/library", 1, START)
        if len(attempts) <= 2:
            both.wait(30)
        repos.remember(connection, second, "acme/library", 1, START)

    await asyncio.gather(db.run(cross, 1, 2), db.run(cross, 2, 1))
    assert len(attempts) == 3


async def test_a_replica_that_stalls_in_a_transaction_loses_its_locks_and_is_told(db, url):
    with closing(Database.open(url, stall_seconds=0.3)) as paused:
        task, go_on = await left_open(paused, repos.remember, 1, "acme/stale", 1, START)
        await db.run_promptly(repos.remember, 1, "acme/library", 1, START)
        go_on.set()
        with pytest.raises(StoreError):
            await task
    assert db.call(repos.find, 1).name == "acme/library"


async def test_so_does_one_that_stalls_halfway_through_a_statement(db, url):
    with closing(psycopg.connect(url, application_name=engines.SERVER_NAME)) as paused:
        paused.execute("LOCK TABLE changes")
        paused.pgconn.exec_(b"COPY changes FROM STDIN")
        blocked = asyncio.create_task(db.run(replicas.recent_changes, 1))
        await until(lambda: db.run(someone_waits))
        db.call(replicas.end_stalled, 60)
        assert db.call(someone_waits)
        db.call(replicas.end_stalled, 0)
        assert await blocked == {}


def test_a_transaction_whose_connection_is_cut_is_run_again(db):
    attempts = []

    def cut_once(connection):
        attempts.append(1)
        work_queue.make_due(connection, KEY)
        if len(attempts) == 1:
            connection.execute(text("SELECT pg_terminate_backend(pg_backend_pid())"))

    db.call(cut_once)
    assert [one.generation for one in claim(db)] == [1]


def test_commits_wait_for_the_disk_whatever_the_databases_default(url):
    with closing(Database.open(url + "?options=-csynchronous_commit%3Doff")) as db:
        assert db.call(lambda connection: connection.scalar(text("SHOW synchronous_commit"))) == "on"


async def test_a_signature_and_a_first_pass_that_overlap_do_not_miss_each_other(db):
    snapshot = replace(snapshot_of(), agreements=(Agreement("acme", "1", "Text", "0" * 64),))
    task, go_on = await left_open(db, records.enter, snapshot, Entries())
    signature = Signature("acme", "1", "0" * 64, AUTHOR, START, "a comment")
    signing = asyncio.create_task(db.run(signatures.sign, signature))
    await until(lambda: signing.done() or db.run(someone_waits))
    go_on.set()
    await asyncio.gather(task, signing)
    assert [one.key for one in claim(db)] == [Key("pull", 1, 7)]


async def test_a_pass_that_will_see_an_event_cannot_begin_until_the_event_is_stored(db):
    def store_an_event(connection):
        del connection.info["postponed"]
        work_queue.make_due(connection, KEY, cause="second")

    db.call(work_queue.make_due, KEY, cause="first")
    task, go_on = await left_open(db, store_an_event)
    assert claim(db) == []
    go_on.set()
    await task
    assert [(one.generation, one.cause) for one in claim(db)] == [(1, "first")]


async def test_an_event_that_waits_for_a_claim_to_be_stored_gets_a_pass_of_its_own(db):
    claims = []
    db.call(work_queue.make_due, KEY, cause="first")
    task, go_on = await left_open(db, lambda one: claims.extend(work_queue.claim(one, ["pull"], "one", 1)[0]))
    event = asyncio.create_task(db.run(work_queue.make_due, KEY, cause="second"))
    await until(lambda: db.run(someone_waits))
    go_on.set()
    await asyncio.gather(task, event)
    db.call(work_queue.release, *claims, None)
    assert [one.cause for one in claim(db)] == ["second"]
