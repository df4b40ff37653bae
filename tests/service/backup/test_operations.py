"""Backup, restore and move, between SQLite and a real PostgreSQL."""

import gzip
import hashlib
import io
import json
import sqlite3
import stat
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest
from click.testing import CliRunner
from sqlalchemy import func, select, text

from bot.cli.main import main
from bot.model.controls import Pause, Target
from bot.model.deliveries import Delivery
from bot.service.backup import archive as backup_archive
from bot.service.backup import rows as backup_rows
from bot.service.backup.layouts import layouts, revisions
from bot.service.controls import pauses
from bot.service.pulls import records
from bot.service.pulls import store as pull_store
from bot.service.runs import recovery
from bot.store import audit, deliveries, repos, tables, work_queue
from bot.store.database import Database, StoreError, address
from tests.support.postgres import shared_postgres

pytestmark = pytest.mark.xdist_group("postgres")
NOW = datetime(2020, 1, 1, tzinfo=UTC)
OLD_DUMP = Path(__file__).with_name("revision_0002.sql")
AWKWARD = {int: 2**31 - 2, float: 0.1 + 0.2, str: 'it\'s "ü"\n\\🚧%s', bool: True, bytes: bytes(range(256))}


@pytest.fixture
def new_url(request, tmp_path):
    def make(kind):
        if kind == "sqlite":
            return f"sqlite:///{tmp_path}/new/store.db"
        return shared_postgres(request.config).new_database()

    return make


@pytest.fixture
def old(tmp_path):
    with closing(sqlite3.connect(tmp_path / "pullwright.db")) as connection:
        connection.executescript(OLD_DUMP.read_text())
    return f"sqlite:///{tmp_path}/pullwright.db"


def db(url, *args, status=0, stdin=None, **settings):
    env = {f"PULLWRIGHT_{name}": str(value) for name, value in ({"DATABASE_URL": url} | settings).items()}
    done = CliRunner().invoke(main, ["db", *map(str, args)], stdin, env, catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done


def rows_of(url):
    with backup_rows.transaction(address(url), "it", alone=False) as connection:
        return {layout.name: sorted(rows, key=repr) for layout, rows in backup_rows.read(connection).tables}


def call(url, function, *args):
    with closing(Database.open(url)) as database:
        return database.call(function, *args)


def deliver(connection, id):
    deliveries.add(connection, [Delivery(id, "ping", NOW)])


def assert_whole(url):
    """Every stored value still decodes, and the held pull request is as the old server left it."""

    def read(connection):
        for table in tables.metadata.tables.values():
            connection.execute(select(table)).all()
        [repo] = repos.active(connection)
        [snapshot], _ = pull_store.last_snapshots(connection, repo.id, 0, 10)
        deliver(connection, "a new one")
        return snapshot.pull, records.load(connection, repo, snapshot.pull, NOW, None), audit.page(connection)

    pull, found, trail = call(url, read)
    assert (pull.title, [hold.reason for hold in found.holds]) == ("Größe ändern", ['it\'s "early" 🚧'])
    assert found.upgraded_at is not None
    assert [grant.kind for grant in found.grants] == ["test"]
    assert [run.result.log_tail for run in found.runs] == ["tested\n"]
    assert [signature.account.login for signature in found.signatures] == ["outsider"]
    assert [one.id for one in call(url, deliveries.newest, 100)][::12] == ["a new one", first_delivery()]
    return [entry.action for entry in trail]


def first_delivery():
    return OLD_DUMP.read_text().partition('INSERT INTO "deliveries" VALUES(1,\'')[2].partition("'")[0]


def test_a_database_from_revision_0002_opens_whole(old):
    before = rows_of(old)
    assert sorted(assert_whole(old)) == ["grant"] * 4 + ["revoke"]
    after = rows_of(old)
    assert {name: len(after[name]) for name in before} == {
        name: len(rows) + (name == "deliveries") for name, rows in before.items()
    }


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_an_older_backup_restores_through_the_migrations(old, new_url, tmp_path, kind):
    file, target, before = tmp_path / "backup.gz", new_url(kind), rows_of(old)
    made = json.loads(db(old, "backup", file, "--json").stdout)
    assert (made["revision"], made["tables"]["grants"], rows_of(old)) == ("0002", 4, before)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert "exists" in db(old, "backup", file, status=1).stderr

    restored = json.loads(db(target, "restore", file, "--json").stdout)
    assert (restored["tables"], restored["taken_at"]) == (made["tables"], made["taken_at"])
    assert assert_whole(target)[0] == "restore"
    assert call(target, recovery.last).taken_at == datetime.fromisoformat(made["taken_at"])
    assert "holds data" in db(target, "restore", file, status=1).stderr

    piped = db(target, "backup", "-").stdout_bytes
    assert call(target, audit.page)[0].action == "backup"
    call(target, deliver, "one too new")
    db(target, "restore", "-", "--replace", stdin=piped)
    assert call(target, deliveries.newest, 1)[0].id == "a new one"


def test_a_restore_by_another_tool_can_be_marked(old):
    for bad in ("yesterday", "2026-01-01T00:00", "9999-01-01T00:00Z"):
        assert "a past time with its zone" in db(old, "mark-restored", bad, status=2).stderr
    db(old, "mark-restored", "2020-01-01T01:00+01:00")
    assert (call(old, recovery.last).taken_at, assert_whole(old)[0]) == (NOW, "restore")
    assert [pause.target for pause in call(old, pauses.read).all] == [Target("repo")]

    call(old, pauses.put, Pause(Target("repo"), "admin", "An incident", NOW))
    db(old, "mark-restored", "2020-01-02T00:00Z")
    assert [pause.reason for pause in call(old, pauses.read).all] == ["An incident"]


def test_a_move_carries_every_table_and_value_and_leaves_the_source(new_url, tmp_path):
    source, target = new_url("sqlite"), new_url("postgresql")

    def fill(connection):
        for layout in layouts(revisions()[0]):
            row = {name: AWKWARD[kind] for name, kind in layout.columns.items()}
            connection.execute(layout.table.insert(), row)

    call(source, fill)
    before = rows_of(source)
    done = db(source, "move", "--to", target, "--json", DATA_DIR=tmp_path)
    assert json.loads(done.stdout)["tables"].keys() == tables.metadata.tables.keys()
    assert "Logs and artifacts stay" in done.stderr
    with pytest.raises(StoreError, match="was moved to PostgreSQL") as refusal:
        Database.open(source)
    Path(str(refusal.value).partition(", delete ")[2]).unlink()
    after = rows_of(target)
    assert [name for name in before if before[name] != after[name]] == ["audit", "work"]
    assert (set(before["audit"]) < set(after["audit"]), len(after["work"])) == (True, 1)
    assert (rows_of(source), call(target, recovery.last).restored_at.timestamp()) == (before, 0.3)
    call(target, deliver, "next")
    assert max(row[0] for row in rows_of(target)["deliveries"]) == AWKWARD[int] + 1


def test_a_move_refuses_what_is_in_use_or_filled_and_migrates_what_is_old(old, new_url, tmp_path):
    target = new_url("postgresql")
    with closing(sqlite3.connect(tmp_path / "pullwright.db")) as idle:
        idle.execute("PRAGMA journal_mode=WAL")
        with idle:
            idle.execute("UPDATE deliveries SET subject = 'a' || char(0) WHERE serial = 2")
        assert "the SQLite database is in use" in db(old, "move", "--to", target, status=1).stderr
    call(target, work_queue.make_due, work_queue.Key("runs"))
    call(target, work_queue.claim, ["runs"], "a server", 1)
    assert "the PostgreSQL database is in use" in db(old, "move", "--to", target, status=1).stderr
    call(target, lambda connection: connection.execute(text("UPDATE work SET leased_until = 0")))

    store = {"DATA_DIR": tmp_path, "STORAGE_URL": (tmp_path / "store").as_uri()}
    assert "nothing was moved" in db(target, "move", status=1, **store).stderr
    (tmp_path / "store").mkdir()
    assert "without --files-only" in db(target, "move", "--files-only", status=1, **store).stderr
    db(target, "move", DATA_DIR=tmp_path)
    assert "of 0 runs" in db(target, "move", "--files-only", **store).stderr
    assert assert_whole(target)[0] == "move"
    assert "a\ufffd" in [one.subject for one in call(target, deliveries.newest, 100)]
    assert call(target, recovery.last) is None
    assert "holds data" in db(old, "move", "--to", target, status=1).stderr
    assert "Name the PostgreSQL" in db(old, "move", status=2).stderr
    assert "there is no database" in db(target, "move", "--from", tmp_path / "none.db", status=1).stderr


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_backup_is_of_one_instant_and_keeps_no_writer_waiting(new_url, kind):
    url, file = new_url(kind), io.BytesIO()
    with (
        closing(Database.open(url)) as server,
        backup_rows.transaction(address(url), "it", alone=False) as connection,
    ):
        found = backup_rows.read(connection)
        server.call(deliver, "meanwhile")
        counts, _ = backup_archive.write(file, found, NOW)
        stored = server.call(lambda one: one.scalar(select(func.count()).select_from(text("deliveries"))))
    assert (counts["deliveries"], stored) == (0, 1)


def resealed(plain):
    body = b"".join(plain.splitlines(keepends=True)[:-1])
    return body + b'{"sha256":"%s"}\n' % hashlib.sha256(body).hexdigest().encode()


def test_a_bad_file_is_named_for_what_it_is(old, tmp_path):
    packed = db(old, "backup", "-").stdout_bytes
    plain = gzip.decompress(packed)
    for content, complaint in [
        (b"", "is empty"),
        (b"PK\x03\x04", "is not a Pullwright backup"),
        (gzip.compress(b"{}\n"), "is not a Pullwright backup"),
        ((tmp_path / "pullwright.db").read_bytes(), "it is an SQLite database"),
        (packed[:20], "is cut short"),
        (plain[:50], "is cut short"),
        (packed[: len(packed) // 2], "is cut short"),
        (packed[:-4], "is cut short"),
        (plain[: plain.rindex(b'{"sha256"')], "is cut short"),
        (packed[:-8] + b"\0\0\0\0" + packed[-4:], "is damaged"),
        (plain + plain, "something follows its end"),
        (plain.replace(b'"maintainer"', b'"outsider"'), "its checksum does not match"),
        (plain.replace(b"\n[1,", b'\n["1",'), "is damaged at line"),
        (resealed(plain.replace(b'"table":"holds"', b'"table":"users"')), "has no such table"),
        (plain.replace(b'"version":1', b'"version":2', 1), "is in format 2"),
        (plain.replace(b'"0002"', b'"9999"', 1), "comes from a newer Pullwright"),
    ]:
        assert complaint in db(old, "restore", "-", "--dry-run", stdin=content, status=2).stderr, complaint
    assert "is whole" in db(old, "restore", "-", "--dry-run", stdin=plain).stdout


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_restore_that_fails_midway_changes_nothing(old, new_url, kind):
    packed, target = db(old, "backup", "-").stdout_bytes, new_url(kind)
    twice_the_same_key = gzip.decompress(packed).replace(b"\n[2,", b"\n[1,")
    call(target, deliver, "precious")
    before = rows_of(target)
    for content, complaint in {packed[:-4]: "is cut short", twice_the_same_key: "checksum"}.items():
        assert complaint in db(target, "restore", "-", "--replace", stdin=content, status=2).stderr
    assert rows_of(target) == before


def test_mistakes_in_the_command_lose_nothing(old, tmp_path):
    before, file = rows_of(old), tmp_path / "backup.gz"
    db(old, "backup", file)
    assert "the database itself" in db(old, "backup", tmp_path / "pullwright.db", "--force", status=2).stderr
    assert "not a plain file" in db(old, "backup", tmp_path, "--force", status=2).stderr
    assert "cannot write" in db(old, "backup", tmp_path / "no" / "folder", status=1).stderr
    assert "No such file" in db(old, "restore", tmp_path / "none", status=2).stderr
    assert "there is no database" in db(f"{old}x", "backup", file, "--force", status=1).stderr
    assert "is not SQLite" in db(f"sqlite:///{file}", "backup", tmp_path / "other", status=1).stderr
    assert (rows_of(old), sorted(path.name for path in tmp_path.iterdir())) == (
        before,
        [file.name, "pullwright.db"],
    )
    with closing(Database.open(old)):
        assert "in use" in db(old, "restore", file, "--replace", status=1).stderr


def test_a_restore_says_how_to_replace_a_database_that_is_damaged_or_newer(old, tmp_path):
    packed, damaged = db(old, "backup", "-").stdout_bytes, tmp_path / "damaged.db"
    damaged.write_bytes(b"junk" * 1000)
    with closing(sqlite3.connect(tmp_path / "pullwright.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    for url in (old, f"sqlite:///{damaged}"):
        assert "move its files aside" in db(url, "restore", "-", "--replace", stdin=packed, status=1).stderr
