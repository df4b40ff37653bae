"""What is stored about a default branch besides its runs."""

from contextlib import closing
from datetime import timedelta

import pytest
from sqlalchemy import select

from bot.model.decisions.restores import RestoreCompared
from bot.model.deliveries import Delivery
from bot.model.records import DecisionRecord
from bot.model.restores import Restore
from bot.model.runs import RunRequest
from bot.service.runs import branch_decisions, recovery, schedules
from bot.service.runs import store as run_store
from bot.store import database, decisions, deliveries, engines, tables
from bot.store.database import Database
from tests.policy.cases import HEAD, START
from tests.support.postgres import shared_postgres

APP = 5


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.xdist_group("postgres"))])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/old.db"
    return shared_postgres(request.config).new_database()


def press(id):
    return Delivery(id, "check_run", START, "rerequested", repo_id=1, pull=0, app_id=APP)


def test_what_lay_under_pull_request_0_still_counts_after_the_migration(url):
    restore = Restore(START, START + timedelta(hours=1))
    outcomes = {"schedule:a": "scheduled", "rerun:old": "accepted", RestoreCompared(restore).id: "compared"}
    with closing(Database(engines.create(database.address(url)))) as old:
        old.call(database.migrate, "0014")
        old.call(decisions.add, 1, 0, *(DecisionRecord(id, said, START) for id, said in outcomes.items()))
        old.call(decisions.add, 1, 7, DecisionRecord("comment", "accepted", START))
    with closing(Database.open(url)) as db:
        assert [db.call(schedules.marks, repo_id) for repo_id in (1, 2)] == [{"schedule:a": START}, {}]
        assert db.call(lambda connection: connection.scalars(select(tables.rulings.c.id)).all()) == [
            "comment"
        ]

        db.call(deliveries.add, [press("old"), press("new")])
        assert [one.id for one in db.call(branch_decisions.new_presses, 1, APP)] == ["new"]

        for id, repo_id, pull in [("compared", 1, None), ("other branch", 2, None), ("pull", 1, 7)]:
            request = RunRequest(id, "test", "cpu", HEAD, "main", HEAD, "{}", True)
            db.call(run_store.add, request, repo_id, pull, START)
        db.call(recovery.mark, restore)
        assert db.call(recovery.doubted) == {"other branch", "pull"}
        assert db.call(schedules.marks, 1) == {"schedule:a": restore.restored_at}
