"""The runs that a restore leaves in doubt."""

from contextlib import closing
from dataclasses import replace

import pytest

from bot.model.decisions.restores import RestoreCompared
from bot.model.restores import Restore
from bot.model.runs import RunRequest, RunResult
from bot.service.runs import recovery
from bot.service.runs import store as run_store
from bot.service.runs.loop import _live
from bot.store import decisions
from bot.store.database import Database
from tests.policy.cases import HEAD, START
from tests.support.postgres import shared_postgres

pytestmark = pytest.mark.xdist_group("postgres")


def test_a_run_that_is_found_to_have_ended_while_the_loop_reads_is_not_started(request, monkeypatch):
    restore, read_live = Restore(START, START), run_store.live

    def live_and_then_ended(connection):
        [run] = found = read_live(connection)
        db.call(recovery.end, run, replace(run, result=RunResult("success")), START)
        db.call(decisions.add, 1, 7, RestoreCompared(restore).record(None, START))
        return found

    with closing(Database.open(shared_postgres(request.config).new_database())) as db:
        db.call(run_store.add, RunRequest("run", "test", "cpu", HEAD, "main", HEAD, "{}", False), 1, 7, START)
        db.call(recovery.mark, restore)
        monkeypatch.setattr(run_store, "live", live_and_then_ended)
        live, doubted = db.call(_live)
    assert {run.request.id for run in live} == doubted == {"run"}
