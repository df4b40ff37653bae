"""Charges and trials, on SQLite and PostgreSQL."""

from contextlib import closing
from dataclasses import replace
from datetime import timedelta

import pytest

from bot.model.runs import RunRequest, RunResult
from bot.model.scheduling import RunFingerprint, Usage
from bot.service.runs import fingerprints
from bot.service.runs import store as run_store
from bot.service.runs import usage as run_usage
from bot.store import repos
from bot.store.database import Database
from tests.policy.cases import AUTHOR, HEAD, START
from tests.store.test_store import db, server, url  # noqa: F401

# ruff: noqa: F811
pytestmark = pytest.mark.xdist_group("postgres")
HOUR, REPO = timedelta(hours=1), 2**40


def added(db, id, pull=7, repo=REPO):
    db.call(
        run_store.add,
        RunRequest(id, "test", "v6e-8", HEAD, "main", HEAD, "{}", True, author=AUTHOR),
        repo,
        pull,
        START,
    )
    return db.call(run_store.by_id, [id])[id]


def test_a_run_is_charged_once_from_its_first_start_and_no_longer_than_its_timeout(db):
    db.call(repos.remember, REPO, "acme/library", 1, START)
    for id, chips, hours, expected in [("short", 8, 0.5, 4), ("bot-was-down", 8, 9, 8), ("cpu", 0, 1, 0)]:
        run = added(db, id)
        db.call(run_usage.admit, run, "pool", chips, 3600, START - HOUR)
        db.call(run_usage.begin, run, START)
        db.call(run_usage.begin, run, START + HOUR / 4)
        assert [db.call(run_usage.settle, run, 1, START + hours * HOUR) for _ in range(2)] == [expected, 0]
    assert set(db.call(run_usage.usage, START)) == {
        Usage("pool", REPO, "acme/library", AUTHOR.id, 12, 12, START - HOUR),
        Usage("pool", REPO, "acme/library", AUTHOR.id, 0, 1, START - HOUR),
    }
    assert db.call(run_usage.usage, START + 2 * HOUR)[0].chip_hours == 8


def test_trials_are_found_within_one_repository_and_lose_their_key_if_a_restart_changed_it(db):
    trial = RunFingerprint("tree", "setting", "key")
    for run, after_restart in [
        (added(db, "same"), "key"),
        (added(db, "changed", None), "other"),
        (added(db, "far", repo=2), "key"),
    ]:
        db.call(fingerprints.record, run, trial, False)
        db.call(fingerprints.record, run, replace(trial, reuse_key=after_restart), True)
        db.call(run_store.finish, run, RunResult("success"), START)
    new = added(db, "new")
    found = db.call(fingerprints.on_tree, new, "tree")
    assert [(run.request.id, its.reuse_key) for its, run in found] == [("same", "key"), ("changed", None)]
    assert [run.request.id for run in db.call(fingerprints.on_branch, new)] == ["changed"]


def test_finding_earlier_trials_takes_no_more_work_as_history_grows(tmp_path):
    def add_history(connection, numbers):
        for number in numbers:
            run = replace(new, request=replace(new.request, id=f"old-{number}"))
            run_store.add(connection, run.request, REPO, number, START)
            fingerprints.record(connection, run, RunFingerprint(f"tree-{number}", "setting"), False)
            run_store.finish(connection, run, RunResult("success"), START)

    def steps(connection):
        taken = []
        connection.connection.set_progress_handler(lambda: taken.append(1), 10)
        assert len(fingerprints.on_tree(connection, new, "tree-1")) == 1
        assert fingerprints.on_branch(connection, new) == []
        connection.connection.set_progress_handler(None, 0)
        return len(taken)

    with closing(Database.open(f"sqlite:///{tmp_path}/db")) as db:
        new = added(db, "new")
        db.call(add_history, range(1, 10))
        few = db.call(steps)
        db.call(add_history, range(10, 150))
        assert db.call(steps) < 2 * few
