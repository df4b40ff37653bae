"""Queries about runs, whose cost must not follow the length of history."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from bot.model.runs import Run, RunRequest, RunResult
from bot.service.runs import fingerprints
from bot.service.runs import state as run_state
from bot.service.runs import store as run_store
from bot.service.runs import usage as run_usage
from bot.store import tables
from bot.store.database import Database
from tests.store.test_store import db, url  # noqa: F401

# ruff: noqa: F811
pytestmark = pytest.mark.xdist_group("postgres")
NOW = datetime(2026, 3, 2, tzinfo=UTC)
PASSED = RunResult("success")


def request(number):
    return RunRequest(f"run-{number}", "test", "cpu", f"{number:040}", "main", "", "{}", True, "landed")


RUN = Run(request(0), 1, None, "queued", NOW)
QUERIES = {
    "live": run_store.live,
    "on a commit": lambda one: run_store.on_branch_commit(one, 1, RUN.request.commit),
    "unreported on the branch": lambda one: run_store.unreported_on_branch(one, 1),
    "unreported": lambda one: run_store.unreported(one, 1, 7),
    "of a pull request": lambda one: run_store.for_pull(one, 1, 7),
    "newest ended": lambda one: run_store.ended(one, [1], 5),
    "on a tree": lambda one: fingerprints.on_tree(one, RUN, "tree-2"),
    "on the branch": lambda one: fingerprints.on_branch(one, RUN),
    "usage": lambda one: run_usage.usage(one, NOW - timedelta(days=1)),
    "attempts": lambda one: run_state.read_all(one, "attempt"),
    "expiry": lambda one: run_state.expire(one, ["log"], 0, ()),
}


def add_history(connection, numbers):
    then, ids = NOW - timedelta(days=40), [(n, f"run-{n}") for n in numbers]
    ended = {
        "repo_id": 1,
        "state": "done",
        "created_at": then,
        "ended_at": then,
        "result": PASSED,
        "reported": True,
    }
    rows = [
        ended | {"id": id, "pull": (n % 2 and n) or None, "request": request(n), "commit": f"{n:040}"}
        for n, id in ids
    ]
    connection.execute(tables.runs.insert(), rows)
    booked = [{"run_id": id, "repo_id": 1, "chips": 4, "ended_at": then} for _, id in ids]
    connection.execute(tables.bookings.insert(), booked)
    tried = [{"run_id": id, "repo_id": 1, "job": "test", "tree": f"tree-{n}", "setting": ""} for n, id in ids]
    connection.execute(tables.trials.insert(), tried)
    states = [{"name": "log", "key": id, "state": "{}", "saved_at": 1} for _, id in ids]
    connection.execute(run_state.run_states.insert(), states)


@pytest.fixture
def database(tmp_path):
    with closing(Database.open(f"sqlite:///{tmp_path}/db")) as opened:
        yield opened


def test_no_query_reads_more_as_history_grows(database, monkeypatch):
    def steps(connection, query):
        taken, raw = [], connection.connection.driver_connection
        raw.set_progress_handler(lambda: taken.append(1), 10)
        query(connection)
        raw.set_progress_handler(None, 0)
        return len(taken)

    monkeypatch.setattr(fingerprints, "MAX_SEARCHED_ON_BRANCH", 20)
    database.call(run_store.add, RUN.request, 1, None, NOW)
    database.call(add_history, range(1, 100))
    before = {name: database.call(steps, query) for name, query in QUERIES.items()}
    database.call(add_history, range(100, 1000))
    assert [
        name for name, query in QUERIES.items() if database.call(steps, query) > 1.5 * before[name] + 5
    ] == []
    assert (
        database.call(QUERIES["on a commit"]) == database.call(QUERIES["unreported on the branch"]) == (RUN,)
    )


def test_a_live_log_is_read_from_any_offset_and_takes_no_piece_twice(db):
    for at, piece in ((0, b"one "), (4, b"two "), (4, b"again "), (8, b"three")):
        db.call(run_state.append_log, "run", at, piece)
    whole = b"one two three"
    for start, end in ((0, 13), (2, 6), (4, 8), (12, 99), (13, 20)):
        assert db.call(run_state.read_log, "run", start, end) == whole[start:end]
