"""`serve`, `deliveries`, `cla` and the live `plan`."""

import asyncio
import contextlib
import os
import sqlite3

import aiohttp

from tests.support.command import COMMAND, run, run_json
from tests.support.controls import invoke, operate
from tests.support.waiting import until


@contextlib.asynccontextmanager
async def server(stage):
    async def ready():
        with contextlib.suppress(aiohttp.ClientError):
            async with aiohttp.request("GET", f"{stage.url}/readyz") as reply:
                return reply.ok

    with (stage.folder / "server.log").open("ab") as log:
        environment = os.environ | stage.environment | {"PORT": str(stage.port)}
        process = await asyncio.create_subprocess_exec(*COMMAND, "serve", env=environment, stderr=log)
    try:
        await until(ready, "the server")
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.terminate()
        await process.wait()


async def test_a_delivery_answered_while_github_is_down_survives_kill_9_and_is_acted_on(stage):
    await stage.set_up(start=False)
    stage.github.faults.fail(None, "", times=None)
    async with server(stage) as process:
        number = await stage.open(settle=False)
        await stage.github.drain()
        process.kill()
    opened = stage.github.deliveries[-1]
    assert opened.status == 202
    [listed] = operate(stage, "deliveries", "--limit", 1)
    assert (listed["id"], listed["event"], listed["pull"]) == (opened.guid, "pull_request", number)

    # The sweep stays broken, so only the stored delivery can lead the bot to the pull request.
    stage.github.faults.clear()
    stage.github.faults.fail("GET", "/app/installations$", times=None)
    with contextlib.closing(sqlite3.connect(stage.folder / "data/pullwright.db")) as database, database:
        database.execute("UPDATE work SET leased_until = 0")  # Spares the test the wait for a lease to end.
    async with server(stage) as process:
        assert await until(lambda: stage.labels(number)) == {"size:S"}
    assert process.returncode == 0
    log = (stage.folder / "server.log").read_text()
    assert "502" in log
    assert not any(secret in log for secret in (stage.app.webhook_secret, "PRIVATE KEY", "ghs_"))


async def test_serve_refuses_bad_settings_by_name(stage):
    await stage.set_up(start=False)
    for changes, words in [
        ({"PULLWRIGHT_WEBHOOK_SECRET": ""}, "Set PULLWRIGHT_WEBHOOK_SECRET"),
        ({"PULLWRIGHT_PRIVATE_KEY": "nonsense"}, "not the RSA key"),
        ({"PULLWRIGHT_GITHUB_API_URL": "github"}, "must be an http:// or https:// address"),
        ({"PULLWRIGHT_CONFIG": "missing.yaml"}, "missing.yaml:1:1: cannot read the file"),
        ({"GAE_INSTANCE": "one"}, "App Engine throws its disks away"),
    ]:
        assert words in invoke(stage.environment | changes, "serve", "--port", 0, status=2).stderr
    # This one comes after `serve` has taken over the log and the signals, so it needs a process.
    unknown = stage.environment | {"PULLWRIGHT_DATABASE_URL": "mysql://127.0.0.1/x"}
    assert "must start with sqlite:///" in run("serve", "--port", 0, env=unknown, status=1).stderr


def test_set_up_is_not_offered_where_the_keys_would_be_lost(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    refused = invoke({"GAE_INSTANCE": "one"}, "serve", "--port", 0, status=2)
    assert "would lose the App's keys" in refused.stderr
    assert "PULLWRIGHT_APP_ID" in refused.stderr
    assert (refused.stdout, list(tmp_path.iterdir())) == ("", [])


def test_listing_where_there_is_no_database_creates_none(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert invoke({}, "deliveries", "--json").stdout == "[]\n"
    assert list(tmp_path.iterdir()) == []


async def test_a_signature_is_listed_and_revoking_it_turns_the_check_red(stage):
    await stage.set_up("cla: {agreement: acme}")
    number = await stage.open()
    await stage.say(stage.outsider, number, "/cla sign")
    invoke(stage.environment, "cla", "revoke", "@Outsider")
    [row] = operate(stage, "cla", "list")
    assert (row["login"], row["id"]) == ("outsider", stage.outsider.id)
    assert row["signed_at"].endswith("Z")
    assert row["revoked_at"].endswith("Z")
    await stage.settle()
    assert await stage.states(number) == {"cla/pullwright": "failure"}


async def test_plan_explains_a_live_pull_request_without_writing_and_replays_it_offline(stage):
    await stage.set_up('review: {approvals: 2}\njobs: {tests: {run: "true"}}\nland: {via: merge}')
    number = await stage.open()
    await stage.approve(number)
    await stage.stop()
    await stage.maintainer.comment(stage.repo, number, "/test")
    calls, saved = len(stage.github.calls), stage.folder / "saved.json"
    live = await run_json(
        "plan", (await stage.pull(number))["html_url"], "--save", saved, env=stage.environment
    )
    assert stage.writes(calls) == []
    review = live["gates"][0]
    assert (review["summary"], review["rule"]) == (
        "1 of 2 approvals (`@maintainer`)",
        ".github/pullwright.yaml:2",
    )

    calls = len(stage.github.calls)
    assert await asyncio.to_thread(operate, stage, "plan", "--replay", saved) == live
    (stage.folder / "other.yaml").write_text("version: 1\nreview: {approvals: 1}\nland: {via: merge}\n")
    other = ("plan", "--replay", saved, "--rules", stage.folder / "other.yaml")
    assert (await asyncio.to_thread(operate, stage, *other))["ready"]
    assert len(stage.github.calls) == calls
    await stage.start()
    await stage.look_again()
    assert len(await stage.runs(number)) == 1
