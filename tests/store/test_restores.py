"""The runs that a restore leaves in doubt."""

from contextlib import closing
from dataclasses import replace

import pytest

from bot.model.records import Ruling
from bot.model.restores import Restore
from bot.model.runs import RunRequest, RunResult
from bot.service.runs import _live
from bot.store import records, restores, runs
from bot.store.database import Database
from tests.policy.cases import HEAD, START
from tests.support.postgres import shared_postgres

pytestmark = pytest.mark.xdist_group("postgres")


def test_a_run_that_is_found_to_have_ended_while_the_loop_reads_is_not_started(request, monkeypatch):
    restore, read_live = Restore(START, START), runs.live

    def live_and_then_ended(connection):
        [run] = found = read_live(connection)
        db.call(restores.end, run, replace(run, result=RunResult("success")), START)
        db.call(records.add_ruling, 1, 7, Ruling(restore.ruling, "compared", START))
        return found

    with closing(Database.open(shared_postgres(request.config).new_database())) as db:
        db.call(runs.add, RunRequest("run", "test", "cpu", HEAD, "main", HEAD, "{}", False), 1, 7, START)
        db.call(restores.mark, restore)
        monkeypatch.setattr(runs, "live", live_and_then_ended)
        live, doubted = db.call(_live)
    assert {run.request.id for run in live} == doubted == {"run"}
