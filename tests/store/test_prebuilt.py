from contextlib import closing

import pytest
from sqlalchemy import bindparam, exists, select

from bot.model.modes import EffectiveModes
from bot.service.controls import mode_store
from bot.store import prebuilt, repos, tables
from bot.store.database import Database, StoreError
from tests.policy.cases import START

QUERY = (
    select(tables.repos, tables.standings.c.standing, exists().select_from(tables.runs))
    .outerjoin_from(tables.repos, tables.standings, tables.standings.c.repo_id == tables.repos.c.id)
    .where(tables.repos.c.live_since == bindparam("since"), tables.repos.c.installation == 7)
    .order_by(tables.repos.c.id)
    .limit(2)
)


@pytest.fixture
def db(tmp_path):
    with closing(Database.open(f"sqlite:///{tmp_path}/db")) as database:
        yield database


def test_rows_are_what_sqlalchemy_would_return(db):
    for id in (1, 2, 3):
        db.call(repos.remember, id, f"acme/{id}", 7, START)
    db.call(mode_store.lock, 1)
    found = db.call(prebuilt.rows, QUERY, {"since": START})
    assert found == db.call(lambda one: [tuple(row) for row in one.execute(QUERY, {"since": START})])
    assert [(row.live_since, row.standing) for row in found] == [(START, EffectiveModes()), (START, None)]


def test_a_failure_is_a_store_error(db):
    db.call(lambda connection: tables.standings.drop(connection))
    with pytest.raises(StoreError, match="no such table"):
        db.call(prebuilt.rows, QUERY, {"since": START})


def test_a_write_converts_its_values_and_counts_its_rows(db):
    row = {"name": "acme/a", "installation": 7, "active": True, "live_since": START}
    assert db.call(prebuilt.write, tables.repos.insert(), row | {"id": 1}, row | {"id": 2}) == 2
    assert [repo.live_since for repo in db.call(repos.active)] == [START, START]
    with pytest.raises(StoreError, match="UNIQUE"):
        db.call(prebuilt.write, tables.repos.insert(), row | {"id": 3}, row | {"id": 1})
    assert db.call(prebuilt.write, tables.repos.delete(), {}) == 2
