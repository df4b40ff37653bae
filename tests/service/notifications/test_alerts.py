"""What is news to a destination, given what is stored."""

from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest
from sqlalchemy import delete

from bot.config.server.notifications import Destination
from bot.model.mirror_status import Fault, Flow, MirrorStatus
from bot.model.modes import FEATURES, EffectiveModes
from bot.model.runs import RunRequest, RunResult
from bot.service.controls import mode_store
from bot.service.notifications import alerts
from bot.service.notifications import store as notice_store
from bot.service.runs import store as run_store
from bot.service.sync import store as sync_store
from bot.store import repos, tables, work_queue
from bot.store.database import Database

START = datetime(2026, 1, 1, tzinfo=UTC)


class Watch:
    def __init__(self, db):
        self.db, self.now, self._ids = db, START, count()
        self.destinations = {
            "private": Destination(issue="acme/ops#1", private=True),
            "public": Destination(issue="acme/open#1"),
        }
        db.call(repos.remember, 1, "acme/library", 1, START)

    def ask(self, commit, job="soak", trigger="schedule"):
        self.now += timedelta(seconds=1)
        request = RunRequest(
            f"run-{next(self._ids)}", job, "cpu", commit, "main", commit, "{}", True, trigger
        )
        self.db.call(run_store.add, request, 1, None, self.now)
        return self.db.call(run_store.by_id, [request.id])[request.id]

    def end(self, run, conclusion):
        self.now += timedelta(seconds=1)
        self.db.call(run_store.finish, run, RunResult(conclusion), self.now)

    def mirror(self, kind=None, lasted=0, branch="main"):
        fault = kind and Fault(kind, "Public words.", "Internal words.", self.now - timedelta(minutes=lasted))
        self.db.call(sync_store.put_status, MirrorStatus(1, branch, self.now, Flow(fault=fault)))

    def park(self, numbers):
        row = {
            "kind": "pull",
            "repo_id": 1,
            "installation": 1,
            "generation": 1,
            "due_at": 0,
            "leased_until": 0,
        }
        rows = [row | {"pull": n, "failures": work_queue.PARK_AFTER, "error": "502"} for n in numbers]
        self.db.call(lambda connection: connection.execute(tables.work.insert(), rows))

    def news(self, name="private"):
        self.db.call(alerts.check_alerts, self.destinations, self.now)
        if (message := self.db.call(notice_store.next_message, name, self.now)) is None:
            return []
        self.db.call(notice_store.note_sent, message)
        self.last = message.notices
        return [(notice.kind, notice.failing) for notice in message.notices]


@pytest.fixture
def watch(tmp_path):
    with closing(Database.open(f"sqlite:///{tmp_path}/store.db")) as db:
        yield Watch(db)


def test_a_job_is_news_only_when_its_newest_verdict_turns(watch):
    for commit, conclusion in ("a", "failure"), ("b", "success"):
        watch.end(watch.ask(commit), conclusion)
    assert watch.news() == []
    slow = watch.ask("c")
    watch.end(watch.ask("d"), "timed_out")
    assert watch.news() == [("scheduled", True)]
    watch.end(slow, "success")
    watch.end(watch.ask("b"), "success")
    watch.end(watch.ask("e"), "cancelled")
    watch.end(watch.ask("e", trigger="landed"), "success")
    watch.end(watch.ask("f"), "failure")
    assert watch.news() == []
    for commit, conclusion in ("f", "success"), ("g", "failure"):
        watch.end(watch.ask(commit), conclusion)
    assert watch.news() == [("scheduled", False), ("scheduled", True)]
    assert watch.news() == []
    watch.destinations["later"] = Destination(issue="acme/ops#2", kinds="scheduled", repos="ACME/*")
    assert watch.news("later") == [("scheduled", True)]


def test_a_flood_of_parked_work_is_one_notice_and_more_is_told_once_after_a_quiet_hour(watch):
    watch.destinations["elsewhere"] = Destination(issue="acme/ops#2", repos="other/*")
    watch.park(range(1, 1001))
    assert watch.news() == [("parked", True)]
    assert watch.last[0].detail.startswith("1,000 parked so far: pull acme/library#1: 502")
    watch.park([2000])
    watch.now += timedelta(minutes=59)
    assert (watch.news(), watch.news("elsewhere")) == ([], [])
    watch.now += timedelta(minutes=1)
    assert watch.news() == [("parked", True)]
    assert watch.last[0].detail == "1 more parked, 1,001 in all: pull acme/library#2000: 502"
    watch.now += timedelta(days=1)
    watch.db.call(lambda connection: connection.execute(delete(tables.work).where(tables.work.c.pull == 7)))
    assert watch.news() == []
    watch.park([7])
    assert watch.news() == [("parked", True)]
    watch.db.call(lambda connection: connection.execute(delete(tables.work)))
    assert watch.news() == [("parked", False)]


def test_an_unreachable_mirror_is_no_recovery_from_drift_and_is_news_only_if_it_lasts(watch):
    watch.mirror("drift")
    assert watch.news() == [("drift", True)]
    watch.mirror("unreachable", lasted=14)
    assert watch.news() == []
    watch.mirror("unreachable", lasted=15)
    assert watch.news() == [("mirror", True)]
    watch.mirror()
    assert watch.news() == [("drift", False), ("mirror", False)]
    watch.mirror("settings", lasted=15, branch="")
    assert watch.news() == [("mirror", True)]
    watch.db.call(sync_store.keep_only_statuses, 1, ["main"])
    assert watch.news() == [("mirror", False)]


def test_a_repository_in_shadow_is_news_in_public_only_once_it_is_live(watch):
    watch.db.call(mode_store.lock, 1)
    watch.db.call(mode_store.put, 1, EffectiveModes(dict.fromkeys(FEATURES, "shadow")))
    watch.mirror("leak")
    watch.park([1])
    both = [("leak", True), ("parked", True)]
    assert (watch.news("public"), watch.news()) == ([], both)
    watch.db.call(mode_store.put, 1, EffectiveModes())
    assert (watch.news("public"), watch.news()) == (both, [])
