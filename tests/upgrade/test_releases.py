"""What a release stored opens whole, and an upgrade repeats nothing. `record.py` makes the files."""

import asyncio
import json
import shutil
import sqlite3
from contextlib import asynccontextmanager, closing
from pathlib import Path

import aiohttp
import pytest
from click.testing import CliRunner

from bot.cli.main import main
from bot.service.webhooks import bursts
from bot.store.database import Database
from tests.support.controls import invoke
from tests.support.jobs import branch_runs
from tests.support.postgres import shared_postgres
from tests.upgrade import story
from tests.upgrade.story import FAILED, GREEN, HELD, NUMBERS, STORED

RELEASES = sorted(Path(__file__).with_name("releases").iterdir())
# A migration clears this, so that every open pull request is looked at again.
RESET_COLUMNS = {("pulls", "settled_at")}


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def recording(request, tmp_path, monkeypatch):
    """What the release did and said. Its files are unpacked in `tmp_path`."""
    monkeypatch.setattr(bursts, "QUIET_SECONDS", 0)
    monkeypatch.setattr("bot.service.runs.loop.CALM_SECONDS", 0)
    shutil.unpack_archive(request.param / "files.zip", tmp_path)
    return json.loads((request.param / "recording.json").read_text())


@asynccontextmanager
async def as_the_release_left_it(folder, recording):
    async with story.opening_scene(folder, recording["started"]) as stage:
        await story.replay(stage, recording)
        yield stage


def pullwright(*args, env=None):
    result = CliRunner().invoke(main, list(map(str, args)), env=env, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def within(old, new):
    """`new` without the keys that `old` lacks, since a later release may add some."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: within(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(within, old, new))
    return new


def assert_signatures_are_whole(folder, recording, env):
    exported = json.loads((folder / "cla.json").read_text())
    assert len(exported["entries"]) == 5
    now = json.loads(pullwright("cla", "export", "--json", env=env))
    assert within(exported["entries"], now["entries"]) == exported["entries"]
    assert [text["text"] for text in now["texts"]] == [text["text"] for text in exported["texts"]]
    signers = json.loads(pullwright("cla", "list", "--json", env=env))
    assert within(recording["signers"], signers) == recording["signers"]


async def fetch(stage, path):
    async with aiohttp.request("GET", stage.url + path) as reply:
        assert reply.status == 200, path
        return await reply.text()


async def all_runs(stage):
    on_pulls = [run for number in NUMBERS for run in await stage.runs(number)]
    commits = stage.git(stage.repo.path, "rev-list", "main").split()
    on_main = [run for commit in commits for run in await branch_runs(stage, commit)]
    return {run.request.id: run for run in (*on_pulls, *on_main)}


async def look_at_everything(stage):
    await stage.look_again()
    await stage.look_again("branch")
    for number in NUMBERS:
        await stage.look_again("pull", number)


async def assert_a_new_build_finds_the_old_cache(stage, number):
    await stage.say(stage.maintainer, number, "/test build")
    old, new = [run.request.id for run in await stage.runs(number) if run.request.job == "build"]
    assert await fetch(stage, f"/runs/{old}/artifacts/out.txt") == "built\n"
    assert "cache holds: \n" in await fetch(stage, f"/runs/{old}/log")
    assert "cache holds: kept" in await fetch(stage, f"/runs/{new}/log")


def test_every_row_survives_the_migrations(recording, tmp_path):
    def read(table, columns, where="true"):
        with closing(sqlite3.connect(file)) as database:
            names = ", ".join(f'"{name}"' for name in columns)
            return sorted(database.execute(f'SELECT {names} FROM "{table}" WHERE {where}'), key=repr)

    file = tmp_path / "data/pullwright.db"
    with closing(sqlite3.connect(file)) as database:
        layout = {
            table: [
                name
                for (name,) in database.execute("SELECT name FROM pragma_table_info(?)", [table])
                if (table, name) not in RESET_COLUMNS
            ]
            for table in recording["backup"]
        }
    before = {table: read(table, columns) for table, columns in layout.items()}
    assert all(before[table] for table in ("pulls", "runs", "grants", "holds", "rulings", "landings"))
    # A default branch's rulings, which lay under pull request 0, move to tables of their own.
    of_branch = read("rulings", ["repo_id", "id", "outcome", "at"], "pull = 0")
    before["rulings"] = read("rulings", layout["rulings"], "pull <> 0")
    Database.open(f"sqlite:///{file}").close()
    assert {table: read(table, columns) for table, columns in layout.items()} == before
    marks = [(repo, id, "scheduled", at) for repo, id, at in read("schedule_marks", ["repo_id", "id", "at"])]
    assert marks
    assert sorted(marks + read("branch_decisions", ["repo_id", "id", "outcome", "at"]), key=repr) == of_branch


@pytest.mark.parametrize(
    "database",
    [
        "in place",
        "backup to SQLite",
        pytest.param("backup to PostgreSQL", marks=pytest.mark.xdist_group("postgres")),
    ],
)
async def test_an_upgrade_loses_nothing_and_repeats_nothing(recording, tmp_path, request, database):
    url = f"sqlite:///{tmp_path}/{'data/pullwright' if database == 'in place' else 'restored'}.db"
    if database == "backup to PostgreSQL":
        url = shared_postgres(request.config).new_database()
    async with as_the_release_left_it(tmp_path, recording) as stage:
        stage.environment["PULLWRIGHT_DATABASE_URL"] = url
        story.add_object_store(stage)
        if database != "in place":
            restore = ("db", "restore", tmp_path / "backup.gz", "--json")
            restored = await asyncio.to_thread(pullwright, *restore, env=stage.environment)
            assert json.loads(restored)["tables"] == recording["backup"]
            invoke(stage.environment, "resume", "repo", "--all")
        await asyncio.to_thread(assert_signatures_are_whole, tmp_path, recording, stage.environment)
        first_call = len(stage.github.calls)
        await stage.start()
        await look_at_everything(stage)
        assert [(call.method, call.path, call.request) for call in stage.writes(first_call)] == []

        runs = await all_runs(stage)
        results = {id: [run.request.job, run.result.conclusion] for id, run in runs.items()}
        assert results == recording["runs"]
        for id, run in runs.items():
            assert run.request.job in await fetch(stage, f"/runs/{id}")
            said = {"build": "cache holds", "after": "landed"}.get(run.request.job, "")
            said = "the last words" if run.result.conclusion == "failure" else said
            assert said in await fetch(stage, f"/runs/{id}/log")
            if run.request.job == "build":
                assert await fetch(stage, f"/runs/{id}/artifacts/out.txt") == "built\n"
        assert "Change things" in await fetch(stage, f"/repos/acme/library/pulls/{HELD}")
        if database == "in place":
            await assert_a_new_build_finds_the_old_cache(stage, STORED)


async def test_work_goes_on_a_day_later_from_the_data_folder_alone(recording, tmp_path):
    async with as_the_release_left_it(tmp_path, recording) as stage:
        stage.clock.now += 86400
        await stage.start()
        await stage.look_again("branch")
        assert [run.request.job for run in await branch_runs(stage)] == ["after", "nightly"]

        await assert_a_new_build_finds_the_old_cache(stage, GREEN)

        # The approval, the request to merge, the signature and the passes are all the release's.
        assert not await stage.merged(HELD)
        await stage.say(stage.maintainer, HELD, "/unhold")
        assert await stage.merged(HELD)


def test_a_cla_export_can_be_imported(recording, tmp_path):
    env = {"PULLWRIGHT_DATA_DIR": str(tmp_path / "new"), "PULLWRIGHT_CONFIG": str(tmp_path / "server.yaml")}
    (tmp_path / "cla.md").write_text("You grant us a licence to your contribution.\n")
    (tmp_path / "server.yaml").write_text("version: 1\nagreements: {acme: {version: '1', text: cla.md}}\n")
    pullwright("cla", "import", tmp_path / "cla.json", env=env)
    assert_signatures_are_whole(tmp_path, recording, env)


def test_a_saved_snapshot_gives_the_same_plan(recording, tmp_path):
    saved, again = tmp_path / "snapshot.json", tmp_path / "again.json"
    plan = json.loads(pullwright("plan", "--replay", saved, "--save", again, "--json"))
    assert within(recording["plan"], plan) == recording["plan"]
    before = json.loads(saved.read_text())
    assert before["snapshot"]["pull"]["number"] == FAILED
    assert within(before, json.loads(again.read_text())) == before
