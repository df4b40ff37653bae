"""Anyone can install a public App. Only its owner and the accounts that the operator names are served."""

import pytest
import yaml
from sqlalchemy import select

from bot.github.errors import Gone
from bot.store import deliveries, repos, tables, work_queue
from tests.support.stage import FILES, RULE_FILE, lines

RULES = "version: 1\njobs: {mine: {run: 'true'}}\n"


async def open_as_stranger(stage):
    """`stranger` installs the App on a repository of their own, and opens a pull request there."""
    github, stranger = stage.github, stage.stranger
    stage.theirs = await github.add_repo("stranger/tool", FILES | {RULE_FILE: RULES})
    stage.their_installation = github.install(stage.app, "stranger")
    await stranger.push(stage.theirs, "change", {"new.py": lines(12)}, start="main")
    return await stranger.open_pull(stage.theirs, stage.theirs, "change", "Change things")


async def run_now(stage, kind):
    await stage.service.db.run(work_queue.make_due, work_queue.Key(kind))
    stage.service.wake_workers()
    await stage.settle()


async def restart_with_accounts(stage, accounts):
    await stage.stop()
    file = stage.folder / "server.yaml"
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | {"accounts": accounts}))
    await stage.start()


def tokens_asked_for(stage, since=0):
    path = f"/app/installations/{stage.their_installation.id}/access_tokens"
    return [call for call in stage.calls(since) if call.path == path]


@pytest.fixture
def stage(stage):
    stage.stranger = stage.github.add_user("stranger")
    return stage


@pytest.mark.parametrize("lost", [False, True], ids=["by webhook", "by catch-up"])
async def test_a_strangers_installation_gets_nothing_and_leaves_nothing(stage, lost):
    await stage.set_up()
    own, db = await stage.open(), stage.service.db
    before = await db.run(deliveries.newest, 1000)
    if lost:
        stage.github.faults.drop_webhooks()
    number = await open_as_stranger(stage)
    await stage.settle()
    for kind in ("catch_up", "installations"):
        await run_now(stage, kind)

    assert await db.run(deliveries.newest, 1000) == before
    for column in (tables.repos.c.id, tables.work.c.repo_id):
        assert stage.theirs.id not in await db.run(lambda it, one: it.scalars(select(one)).all(), column)
    with pytest.raises(Gone, match="not served"):
        await stage.service.app.token(stage.their_installation.id)
    assert tokens_asked_for(stage) == []
    assert await stage.stranger.labels(stage.theirs, number) == set()
    assert await stage.labels(own) == {"size:S"}


async def test_an_account_is_served_only_for_as_long_as_the_server_file_names_it(stage):
    await stage.set_up(server={"accounts": [stage.stranger.id]})
    number = await open_as_stranger(stage)
    await stage.wait()
    assert await stage.stranger.labels(stage.theirs, number) == {"size:S"}

    since = len(stage.github.calls)
    await restart_with_accounts(stage, [])
    assert [one.name for one in await stage.service.db.run(repos.active)] == ["acme/library"]
    assert tokens_asked_for(stage, since) == []


async def test_while_github_cannot_say_whose_app_it_is_no_delivery_is_lost_and_no_stranger_served(stage):
    await stage.set_up(start=False)
    stage.github.faults.fail("GET", "/app$", times=None)
    settle, stage.settle = stage.settle, stage.github.drain
    await stage.start()
    stage.settle = settle
    own = await stage.open(settle=False)
    await open_as_stranger(stage)
    await stage.github.drain()
    assert own in [one.pull for one in await stage.service.db.run(deliveries.newest, 100)]

    stage.clock.ahead += 5
    stage.github.faults.clear()
    await run_now(stage, "installations")
    assert await stage.labels(own) == {"size:S"}
    assert [one.name for one in await stage.service.db.run(repos.active)] == ["acme/library"]
    assert tokens_asked_for(stage) == []
