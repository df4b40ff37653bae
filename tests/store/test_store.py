"""The store, on SQLite and on a real PostgreSQL."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import timedelta

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import func, inspect, select, text, update

from bot.model.cla import Signature
from bot.model.deliveries import Delivery
from bot.model.plan import Entries
from bot.model.records import DecisionRecord, Grant, Hold, Landing, OutboxItem
from bot.model.runs import RunRequest
from bot.service.cla import signatures
from bot.service.pulls import landings, records
from bot.service.pulls import store as pull_store
from bot.store import deliveries, repos, tables, work_queue
from bot.store.database import MIGRATIONS, Database, StoreError, migrate
from bot.store.work_queue import Key
from tests.policy.cases import AUTHOR, HEAD, START, snapshot_of
from tests.support.postgres import shared_postgres

pytestmark = pytest.mark.xdist_group("postgres")
KEY = Key("pull", 2**40, 7)


@pytest.fixture
def server(request):
    return shared_postgres(request.config).url


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/deep/store.db"
    return shared_postgres(request.config).new_database()


@pytest.fixture
def db(url):
    with closing(Database.open(url)) as database:
        yield database


def claim(db, owner="one"):
    return db.call(work_queue.claim, ["pull"], owner, 10)[0]


def schema(connection):
    """All that the database says of each table, whatever the order of its columns."""
    inspector, found = inspect(connection), {}
    for table in inspector.get_table_names():
        parts = [*inspector.get_columns(table), inspector.get_pk_constraint(table)]
        parts += [*inspector.get_unique_constraints(table), *inspector.get_foreign_keys(table)]
        found |= {(table, repr(part)): None for part in parts}
    if connection.dialect.name == "sqlite":
        counts_up = "SELECT name, sql LIKE '%AUTOINCREMENT%' FROM sqlite_master WHERE type = 'table'"
        others = (
            f"SELECT name, sql FROM sqlite_master WHERE type != 'table' AND sql NOT NULL UNION {counts_up}"
        )
    else:
        others = "SELECT indexname, indexdef FROM pg_indexes WHERE schemaname = current_schema()"
    found |= dict(connection.execute(text(others)).all())
    return found | {"revision": connection.scalar(text("SELECT version_num FROM alembic_version"))}


def test_the_migrations_make_exactly_the_tables_that_the_code_uses_and_a_new_database_gets(db):
    def made_by(connection, revision):
        tables.metadata.drop_all(connection)
        connection.execute(text("DROP TABLE alembic_version"))
        migrate(connection, revision)
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []
        return schema(connection)

    migrated = db.call(made_by, ScriptDirectory(MIGRATIONS).get_current_head())
    assert db.call(made_by, "head") == migrated


def test_migrations_are_named_for_their_revisions_so_that_the_last_name_is_the_newest():
    oldest_first = list(ScriptDirectory(MIGRATIONS).walk_revisions())[::-1]
    names = sorted(path.name for path in MIGRATIONS.glob("versions/*.py"))
    assert [name.partition("_")[0] for name in names] == [script.revision for script in oldest_first]


def test_a_database_from_a_newer_release_is_refused_and_left_alone(db, url):
    db.call(lambda connection: connection.execute(text("UPDATE alembic_version SET version_num = '9999'")))
    with pytest.raises(StoreError, match="a newer Pullwright"):
        Database.open(url)


def test_sqlite_syncs_every_commit(tmp_path):
    with closing(Database.open(f"sqlite:///{tmp_path}/store.db")) as db:
        assert db.call(lambda connection: connection.scalar(text("PRAGMA synchronous"))) == 2


def test_sqlite_takes_the_write_lock_before_a_transaction_reads(tmp_path):
    path = tmp_path / "bot.db"
    with (
        closing(Database.open(f"sqlite:///{path}")) as db,
        closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as other,
    ):
        with pytest.raises(sqlite3.OperationalError, match="locked"):
            db.call(lambda _: other.execute("BEGIN IMMEDIATE"))
        other.execute("BEGIN IMMEDIATE")


def test_a_burst_is_one_claim_and_a_held_row_is_nobody_elses(db):
    for _ in range(20):
        db.call(work_queue.make_due, KEY)
    [held] = claim(db)
    assert claim(db, "two") == []
    db.call(work_queue.release, held, None)
    assert claim(db) == []


def test_what_arrives_during_a_pass_gets_a_pass_of_its_own(db):
    db.call(work_queue.make_due, KEY)
    [held] = claim(db)
    db.call(work_queue.make_due, KEY)
    db.call(work_queue.release, held, 3600)
    assert [again.key for again in claim(db)] == [KEY]


def test_a_failed_pass_waits_unless_something_new_happens(db):
    db.call(work_queue.make_due, KEY)
    db.call(work_queue.release, claim(db)[0], 3600, "it failed")
    claims, wait = db.call(work_queue.claim, ["pull"], "one", 10)
    assert (claims, round(wait, -2)) == ([], 3600)
    assert db.call(work_queue.backlog) == {("pull", "failing"): 1}
    db.call(work_queue.make_due, KEY)
    assert claim(db)[0].failures == 1


def test_a_dead_holders_work_passes_on_and_it_can_no_longer_touch_it(db):
    db.call(work_queue.make_due, KEY)
    [dead] = claim(db)
    db.call(lambda connection: connection.execute(update(tables.work).values(leased_until=1)))
    [alive] = claim(db, "two")
    db.call(work_queue.release, dead, None)
    assert not db.call(work_queue.renew, dead)
    assert db.call(work_queue.renew, alive)


def test_a_delivery_is_new_only_once(db):
    first, second = (Delivery(id, "ping", START, installation=2**40) for id in "ab")
    assert db.call(deliveries.add, [first, replace(first)]) == [first]
    assert db.call(deliveries.add, [first, second]) == [second]
    assert db.call(deliveries.newest, 5) == [second, first]


def test_records_come_back_whole_and_entering_them_twice_adds_nothing(db):
    snapshot, grant = snapshot_of(), Grant("test", AUTHOR, HEAD, "main", START, "act", "test", subject="one")
    db.call(repos.remember, 1, "acme/library", 5, START)
    entries = Entries(
        rulings=(DecisionRecord("act", "accepted", START, ("é",)),),
        grants=(grant, replace(grant, kind="approve")),
        holds=(Hold("act", AUTHOR, START, "wait"),),
        errands=(OutboxItem("id", "cc", names=("a", "b")),),
        runs=(RunRequest("run", "one", "cpu", HEAD, "main", HEAD, "{}", False),),
    )
    for _ in range(2):
        db.call(records.enter, snapshot, entries)
    db.call(records.enter, snapshot, Entries(revoked=(entries.grants[1].id,)))
    loaded = db.call(records.load, db.call(repos.find, 1), snapshot.pull, START, None)
    assert (loaded.rulings, loaded.holds, loaded.errands) == (entries.rulings, entries.holds, entries.errands)
    assert (loaded.grants, tuple(run.request for run in loaded.runs)) == ((grant,), entries.runs)
    assert db.call(pull_store.last_snapshots, 1, 0, 10) == ([snapshot], 1)


def test_revoking_adds_a_row_and_makes_the_signers_pull_requests_due(db):
    signature = Signature("acme", "1", "0" * 64, AUTHOR, START, "a comment")
    db.call(signatures.sign, signature)
    snapshot = snapshot_of()
    db.call(
        records.enter,
        replace(snapshot, records=replace(snapshot.records, signatures=(signature,))),
        Entries(),
    )
    assert claim(db) == []
    db.call(signatures.revoke, signature, START + timedelta(days=1), "asked")
    assert db.call(signatures.in_force, [AUTHOR]) == ()
    assert (
        db.call(lambda connection: connection.scalar(select(func.count()).select_from(tables.signatures)))
        == 2
    )
    assert [one.key for one in claim(db)] == [Key("pull", 1, 7)]


def test_a_signature_made_during_a_pass_is_not_missed(db):
    db.call(signatures.sign, Signature("acme", "1", "0" * 64, AUTHOR, START, "a comment"))
    db.call(records.enter, snapshot_of(), Entries())
    assert [one.key for one in claim(db)] == [Key("pull", 1, 7)]


def test_withdrawing_a_landing_does_not_undo_an_import(db):
    imported = Landing(HEAD, "main", "imported", START)
    db.call(landings.report, 1, 7, imported)
    db.call(landings.request, 1, 7, replace(imported, state="withdrawn"))
    assert db.call(landings.for_pull, 1, 7) == (imported,)


def test_a_reinstalled_repository_goes_live_anew(db):
    later = START + timedelta(days=1)
    for at in (START, later):
        db.call(repos.remember, 1, "acme/library", 5, at)
    assert db.call(repos.find, 1).live_since == START
    db.call(repos.retire_others, [], later)
    assert db.call(repos.find, 1) is None
    db.call(repos.remember, 1, "acme/renamed", 6, later)
    assert db.call(repos.find, 1).live_since == later
