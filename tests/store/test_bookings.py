"""Charges and trials, on SQLite and PostgreSQL."""

from contextlib import closing
from dataclasses import replace
from datetime import timedelta

import pytest

from bot.model.runs import RunRequest, RunResult
from bot.model.scheduling import Trial, Usage
from bot.store import bookings, repos, runs, trials
from bot.store.database import Database
from tests.policy.cases import AUTHOR, HEAD, START
from tests.store.test_store import db, server, url  # noqa: F401

# ruff: noqa: F811
pytestmark = pytest.mark.xdist_group("postgres")
HOUR, REPO = timedelta(hours=1), 2**40


def added(db, id, pull=7, repo=REPO):
    db.call(
        runs.add,
        RunRequest(id, "test", "v6e-8", HEAD, "main", HEAD, "{}", True, author=AUTHOR),
        repo,
        pull,
        START,
    )
    return db.call(runs.by_id, [id])[id]


def test_a_run_is_charged_once_from_its_first_start_and_no_longer_than_its_timeout(db):
    db.call(repos.remember, REPO, "acme/library", 1, START)
    for id, chips, hours, expected in [("short", 8, 0.5, 4), ("bot-was-down", 8, 9, 8), ("cpu", 0, 1, 0)]:
        run = added(db, id)
        db.call(bookings.admit, run, "pool", chips, 3600, START - HOUR)
        db.call(bookings.begin, run, START)
        db.call(bookings.begin, run, START + HOUR / 4)
        assert [db.call(bookings.settle, run, 1, START + hours * HOUR) for _ in range(2)] == [expected, 0]
    assert set(db.call(bookings.usage, START)) == {
        Usage("pool", REPO, "acme/library", AUTHOR.id, 12, 12, START - HOUR),
        Usage("pool", REPO, "acme/library", AUTHOR.id, 0, 1, START - HOUR),
    }
    assert db.call(bookings.usage, START + 2 * HOUR)[0].chip_hours == 8


def test_trials_are_found_within_one_repository_and_lose_their_key_if_a_restart_changed_it(db):
    trial = Trial("tree", "setting", "key")
    for run, after_restart in [
        (added(db, "same"), "key"),
        (added(db, "changed", None), "other"),
        (added(db, "far", repo=2), "key"),
    ]:
        db.call(trials.record, run, trial, False)
        db.call(trials.record, run, replace(trial, reuse_key=after_restart), True)
        db.call(runs.finish, run, RunResult("success"), START)
    new = added(db, "new")
    found = db.call(trials.on_tree, new, "tree")
    assert [(run.request.id, its.reuse_key) for its, run in found] == [("same", "key"), ("changed", None)]
    assert [run.request.id for run in db.call(trials.on_branch, new)] == ["changed"]


def test_finding_earlier_trials_takes_no_more_work_as_history_grows(tmp_path):
    def add_history(connection, numbers):
        for number in numbers:
            run = replace(new, request=replace(new.request, id=f"old-{number}"))
            runs.add(connection, run.request, REPO, number, START)
            trials.record(connection, run, Trial(f"tree-{number}", "setting"), False)
            runs.finish(connection, run, RunResult("success"), START)

    def steps(connection):
        taken = []
        connection.connection.set_progress_handler(lambda: taken.append(1), 10)
        assert len(trials.on_tree(connection, new, "tree-1")) == 1
        assert trials.on_branch(connection, new) == []
        connection.connection.set_progress_handler(None, 0)
        return len(taken)

    with closing(Database.open(f"sqlite:///{tmp_path}/db")) as db:
        new = added(db, "new")
        db.call(add_history, range(1, 10))
        few = db.call(steps)
        db.call(add_history, range(10, 150))
        assert db.call(steps) < 2 * few
