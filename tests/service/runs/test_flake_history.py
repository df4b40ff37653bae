"""The stored history of tests: its bounds, its retention and its notices."""

from contextlib import closing
from datetime import timedelta

import msgspec
import pytest
from sqlalchemy import func, select

from bot.config.rules.inheritance import RuleFiles
from bot.jobs.artifacts.timings import TimedTest
from bot.model.scheduling import RunFingerprint
from bot.service.app import old_rows
from bot.service.runs.flakes import history, quarantines, results
from bot.store import repos, tables
from bot.store.database import Database
from tests.policy.runs.test_reuse import PASS, run
from tests.service.notifications.test_alerts import START, Watch
from tests.support.postgres import shared_postgres


@pytest.fixture(params=["sqlite", "postgresql"])
def watch(request, tmp_path):
    is_local = request.param == "sqlite"
    url = f"sqlite:///{tmp_path}/store.db" if is_local else shared_postgres(request.config).new_database()
    with closing(Database.open(url)) as db:
        yield Watch(db)


def store(watch, id, ran="ab", failed="", tree="tree"):
    times = [TimedTest(name, 1, name in failed) for name in ran]
    tested = results.summarise(RunFingerprint(tree, "setting"), PASS, times)
    rules = quarantines.rules_of(watch.db.call(repos.find, 1))
    watch.db.call(results.record, run(str(id)), PASS, tested, rules, watch.now)


def kept(watch):
    reports, _ = watch.db.call(history.of_job, 1, "test", True)
    suites = watch.db.call(lambda one: one.scalar(select(func.count()).select_from(tables.test_suites)))
    return {one.run_id: "".join(one.failures.flaky) for one in reports}, suites


def test_flakes_are_found_by_tree_and_the_history_stays_within_its_bounds(watch, monkeypatch):
    monkeypatch.setattr(history, "MAX_REPORTS", 4)
    monkeypatch.setattr(history, "MAX_PACKED_BYTES", 5 * 8)
    store(watch, 1, failed="a")
    store(watch, 2, failed="b", tree="other")
    store(watch, 3)
    store(watch, 3)
    assert kept(watch) == ({"1": "a", "2": "", "3": ""}, 1)
    store(watch, 4, "cd")
    store(watch, 5, "cd")
    assert kept(watch) == (dict.fromkeys("2345", ""), 2)
    watch.now += timedelta(days=2)
    store(watch, 6, "ef")
    assert kept(watch) == (dict.fromkeys("456", ""), 2)
    while watch.db.call(old_rows.test_reports, START + timedelta(days=1), 0).removed:
        pass
    assert kept(watch) == ({"6": ""}, 1)


def test_health_and_a_lapse_are_each_announced_once(watch):
    text = f"version: 1\njobs: {{test: {{run: x}}}}\nquarantine: {{a: {{until: {START.date()}}}}}\n"
    watch.db.call(repos.set_good_rules, 1, msgspec.json.encode(RuleFiles("rules", text.encode())).decode())
    for id in range(32):
        store(watch, id, failed="a" if id == 2 else "")
    store(watch, "another shard", ran="b")
    assert watch.news() == []
    store(watch, 32)
    assert watch.news() == [("quarantine", True)] and "passed 30 runs" in watch.last[0].summary
    assert watch.news() == []
    watch.now += timedelta(days=1)
    assert watch.news() == [("quarantine", True)] and "ended on" in watch.last[0].summary
    assert watch.news() == []
