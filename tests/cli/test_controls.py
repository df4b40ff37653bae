"""`pause`, `resume` and `audit`, with a database and nothing else."""

import json
from contextlib import closing
from datetime import UTC, datetime

import pytest

from bot.config.settings.environment import read_settings
from bot.service.controls import pauses
from bot.store import repos
from bot.store.database import Database
from tests.support.controls import invoke


@pytest.fixture
def env(tmp_path):
    env = {"PULLWRIGHT_DATA_DIR": str(tmp_path), "SUDO_USER": "operator"}
    with closing(Database.open(read_settings(env, with_key=False).database_url)) as database:
        database.call(repos.remember, 1, "acme/library", 1, datetime.now(UTC))
        database.call(pauses.set_pool_names, ["v6e"])
    return env


def answer(env, *args):
    return json.loads(invoke(env, *args, "--json").stdout)


def test_a_mistake_is_an_error_and_pauses_nothing(env, tmp_path, monkeypatch):
    mistakes = {
        "pause repo acme/librery --reason x": "did you mean `acme/library`?",
        "resume landing acme/librery": "did you mean `acme/library`?",
        "audit --repo acme/librery": "did you mean `acme/library`?",
        "pause pool v6 --reason x": "did you mean `v6e`?",
        "pause landing --reason x": "either OWNER/NAME or --all",
        "pause landing acme/library --all --reason x": "either OWNER/NAME or --all",
        "pause --all --reason x": "one of repo, landing",
        "pause landings --all --reason x": "is not one of",
        "pause landing --all": "give a reason",
        f"pause landing --all --reason {'x' * 301}": "may have 300",
        "notify test": "has no `notifications`",
    }
    for line, words in mistakes.items():
        assert words in invoke(env, *line.split(), status=2).output
    assert (answer(env, "pause")["paused"], answer(env, "audit")) == ([], [])
    elsewhere = {"PULLWRIGHT_DATA_DIR": str(tmp_path / "elsewhere")}
    (tmp_path / "server.yaml").write_text("version: 1\nnotifications: {team: {webhook: {file: absent}}}")
    monkeypatch.setattr("bot.cli.notify.configure_logs", lambda: None)
    tested = invoke(
        elsewhere | {"PULLWRIGHT_CONFIG": str(tmp_path / "server.yaml")}, "notify", "test", status=1
    )
    assert "team: cannot read" in tested.output
    assert "no database" in invoke(elsewhere, "pause", "repo", "--all", "--reason", "x", status=2).output


def test_pauses_are_listed_ended_one_by_one_and_audited(env):
    changes = [
        answer(env, "pause", "landing", "--all", "--reason", "Release\n\x1b[2Jfreeze")["changed"],
        answer(env, "pause", "export", "acme/library", "--reason", "One")["changed"],
        answer(env, "pause", "export", "acme/library", "--reason", "One")["changed"],
        answer(env, "pause", "export", "acme/library", "--reason", "Two")["changed"],
    ]
    assert changes == [True, True, False, True]
    said = invoke(env, "resume", "landing", "acme/library").output
    assert all(words in said for words in ("was not paused", "landing --all", "Release \ufffd[2Jfreeze"))
    (left,) = answer(env, "resume", "landing", "--all", "--reason", "Shipped")["paused"]
    assert (left["repo"], left["reason"], left["by"]) == ("acme/library", "Two", "terminal:operator")

    first = answer(env, "audit", "--limit", 2)
    rest = answer(env, "audit", "--before", first[-1]["serial"], "--repo", "acme/library")
    assert [(one["action"], one["detail"]) for one in first + rest] == [
        ("resume", "Shipped"),
        ("pause", "Two"),
        ("pause", "One"),
    ]
    assert "resume    terminal:operator  landing (all)  Shipped" in invoke(env, "audit").output
