"""`pullwright work`."""

import json
from contextlib import closing

import pytest
from click.testing import CliRunner

from bot.cli.main import main
from bot.store import audit, replicas, repos, work_queue
from bot.store.database import Database
from bot.store.work_queue import Key
from tests.policy.cases import START


@pytest.fixture
def db(tmp_path, monkeypatch):
    monkeypatch.setenv("PULLWRIGHT_DATABASE_URL", url := f"sqlite:///{tmp_path}/store.db")
    with closing(Database.open(url)) as db:
        db.call(repos.remember, 1, "acme/library", 5, START)
        for key, failures in [(Key("pull", 1, 7), work_queue.PARK_AFTER), (Key("installations"), 1)]:
            db.call(work_queue.make_due, key, cause="the-delivery")
            for _ in range(failures):
                [claim], _ = db.call(work_queue.claim, [key.kind], "one", 1)
                db.call(work_queue.release, claim, 0, "GitHub said \x1b[2J no")
        yield db


def work(*args):
    return CliRunner().invoke(main, ["work", *args])


def test_parked_work_is_listed_and_a_retry_of_it_is_audited(db):
    listed = work("list").stdout
    assert "pull:acme/library#7  parked since" in listed and "installations  failing since" in listed
    assert "\x1b" not in listed
    [parked] = json.loads(work("list", "--parked", "--json").stdout)
    assert (parked["repo"], parked["pull"], parked["delivery"]) == ("acme/library", 7, "the-delivery")

    assert work("retry", "pull:Acme/library#7").stdout == "pull:acme/library#7 is due again.\n"
    [entry] = db.call(audit.page)
    assert (entry.action, entry.repo_id, entry.pull, entry.subject) == ("retry", 1, 7, "pull")
    assert entry.actor.startswith("terminal:")
    assert [one["name"] for one in json.loads(work("retry", "--all", "--json").stdout)] == ["installations"]
    assert work("list").stderr == "Nothing is failing.\n"


@pytest.mark.parametrize(
    ("args", "status", "message"),
    [
        ([], 2, "either"),
        (["installations", "--all"], 2, "either"),
        (["acme/library#7"], 2, "names no work"),
        (["installations", "pull:acme/library#8"], 1, "#8 is not failing"),
    ],
)
def test_a_bad_retry_changes_nothing(db, args, status, message):
    result = work("retry", *args)
    assert (result.exit_code, message in result.stderr) == (status, True)
    assert len(db.call(work_queue.failing)) == 2


def test_live_replicas_are_listed(db):
    db.call(replicas.beat, "id", "host:12", "1.0", 30, True)
    assert work("replicas").stdout.endswith("draining\n")
    assert [one["name"] for one in json.loads(work("replicas", "--json").stdout)] == ["host:12"]


def test_work_that_waits_for_a_git_host_is_listed_as_waiting(db):
    db.call(work_queue.make_due, Key("land", 1))
    [claim], _ = db.call(work_queue.claim, ["land"], "one", 1)
    db.call(work_queue.note_stall, claim, "waiting for the git host of ssh://inside/mono", 10)
    *_, state, why = work("list").stdout.splitlines()
    assert state.startswith("land:acme/library  waiting since") and why.endswith("ssh://inside/mono")
    assert work("retry", "land:acme/library").exit_code == 1
