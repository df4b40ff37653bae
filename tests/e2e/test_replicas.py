"""Several servers on one PostgreSQL, and a database that fails. tests/chaos has all faults at once."""

import asyncio
import hmac
import json
import signal
from contextlib import AsyncExitStack

import aiohttp
import psycopg
import pytest
import yaml

from bot.config.server.schema import load_server
from bot.config.settings.environment import read_settings
from bot.service.app.lifecycle import open_service, working
from bot.service.webhooks import inbox
from bot.store import database, deliveries, replicas
from tests.chaos.fleet import Server
from tests.support.postgres import postgres_server, shared_postgres
from tests.support.stage import RULE_FILE
from tests.support.waiting import until

pytestmark = pytest.mark.xdist_group("postgres")


async def get(url):
    async with aiohttp.ClientSession() as session, session.get(url) as reply:
        return reply.status


async def deliver(stage, id):
    body = json.dumps({"zen": "Keep it local."}).encode()
    signature = "sha256=" + hmac.digest(stage.app.webhook_secret.encode(), body, "sha256").hex()
    headers = {"X-GitHub-Delivery": id, "X-GitHub-Event": "ping", "X-Hub-Signature-256": signature}
    async with (
        aiohttp.ClientSession() as session,
        session.post(f"{stage.url}/webhook", data=body, headers=headers) as reply,
    ):
        return reply.status


async def test_replicas_share_the_work_the_pace_and_what_they_must_forget(stage, request):
    await stage.set_up(None, start=False)
    rules = "version: 1\nlabels: {%s: {when: {paths: ['core/**']}}}\nland: {via: merge}"
    shared = await stage.github.add_repo("acme/.github", {RULE_FILE: rules % "old"})
    stage.github.set_role(shared, stage.admin, "admin")
    stage.environment["PULLWRIGHT_DATABASE_URL"] = shared_postgres(request.config).new_database()
    await stage.start()
    first, settings = stage.service, read_settings(stage.environment)
    async with AsyncExitStack() as stack:
        second = await stack.enter_async_context(
            open_service(settings, load_server(settings.config), stage.clock)
        )
        await stack.enter_async_context(working(second))
        await until(lambda: first.app.replicas == second.app.replicas == 2)

        # From here the first only stores deliveries, so the second must find everything in the database.
        await stage.settle()
        first.replica.draining = True
        number = await stage.open()
        assert "old" in await stage.labels(number)
        await stage.admin.push(shared, "main", {RULE_FILE: rules % "new"})
        await stage.settle()
        assert "new" in await stage.labels(number)
        await stage.say(stage.maintainer, number, "/lgtm")
        assert await stage.merged(number)

        second.memberships._cache[key := (1, "acme/team", 2)] = True
        await first.memberships._answer(key, True, lambda: asyncio.sleep(0, False))
        await until(lambda: key not in second.memberships._cache)
    assert [one.id for one in await first.db.run(replicas.live)] == [first.replica.id]


async def test_a_database_that_is_full_hung_or_down_gives_503_and_the_server_outlives_it(stage, monkeypatch):
    full = """
        CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
        CREATE CONSTRAINT TRIGGER no_room AFTER INSERT ON deliveries INITIALLY DEFERRED
        FOR EACH ROW WHEN (NEW.id = 'full') EXECUTE FUNCTION no_room()
    """
    with postgres_server() as postgres:
        await stage.set_up(start=False)
        url = stage.environment["PULLWRIGHT_DATABASE_URL"] = postgres.new_database()
        await stage.start()
        with psycopg.connect(url) as connection:
            connection.execute(full)
        assert [await deliver(stage, id) for id in ("before", "full")] == [202, 503]

        with monkeypatch.context() as patch, postgres.hung():
            for module in (database, inbox):
                patch.setattr(module, "PROMPT_SECONDS", 0.3)
            answers = [get(f"{stage.url}/readyz"), *(deliver(stage, f"hung-{n}") for n in range(20))]
            assert set(await asyncio.wait_for(asyncio.gather(*answers), 10)) == {503}
            assert await get(f"{stage.url}/healthz") == 200

        await asyncio.to_thread(postgres.crash)
        assert (await deliver(stage, "down"), await get(f"{stage.url}/readyz")) == (503, 503)
        await asyncio.to_thread(postgres.start)
        assert await deliver(stage, "after") == 202
        assert "size:S" in await stage.labels(await stage.open())
        stored = {one.id for one in await stage.service.db.run(deliveries.newest, 100)}
        assert stored & {"before", "full", "down", "after"} == {"before", "after"}
        await stage.stop()


async def test_closing_does_not_wait_for_a_hung_database(request):
    postgres = shared_postgres(request.config)
    db = database.Database.open(postgres.new_database())
    with postgres.hung():
        stuck = asyncio.create_task(db.run(replicas.live))
        assert not (await asyncio.wait([stuck], timeout=0.2))[0]
        await asyncio.wait_for(asyncio.to_thread(db.close), 20)
    with pytest.raises(database.StoreError):
        await stuck


async def test_sigterm_fails_readiness_finishes_the_pass_and_leaves_no_lease(stage, request):
    await stage.set_up(start=False, server={"drain_for": "10m"})
    url = stage.environment["PULLWRIGHT_DATABASE_URL"] = shared_postgres(request.config).new_database()
    slow = stage.github.faults.delay(600, "POST", "/labels$")
    number = await stage.open(settle=False)
    server = Server(stage.folder / "replica", stage.environment)
    try:
        await server.started()
        await until(lambda: slow.hits)
        server.signal(signal.SIGTERM)
        await until(lambda: any(line["event"] == "draining" for line in server.log()))
        stage.url = server.url
        assert (await get(f"{server.url}/readyz"), await deliver(stage, "late")) == (503, 202)
        stage.github.faults.clear()
        assert await server.ended() == 0
    finally:
        server.process.kill()
    assert "size:S" in await stage.labels(number)
    with psycopg.connect(url) as connection:
        left = connection.execute("SELECT owner FROM work WHERE owner > '' UNION SELECT id FROM replicas")
        assert left.fetchall() == []


async def test_once_the_drain_is_over_a_git_that_waits_for_its_host_is_ended_and_the_server_exits(stage):
    callers = asyncio.Queue()
    async with await asyncio.start_server(lambda *line: callers.put_nowait(line), "127.0.0.1", 0) as host:
        await stage.set_up(start=False, mirror={}, server={"drain_for": "10m"})
        file = stage.folder / "mirror.yaml"
        mirror = yaml.safe_load(file.read_text())
        mirror["internal"]["url"] = f"http://127.0.0.1:{host.sockets[0].getsockname()[1]}/silent.git"
        file.write_text(yaml.safe_dump(mirror))
        server = Server(stage.folder / "replica", stage.environment)
        try:
            await until(callers.qsize, "git to call its host")
            await server.started()
            server.signal(signal.SIGTERM)
            await until(lambda: any(line["event"] == "draining" for line in server.log()))
            server.signal(signal.SIGTERM)
            assert await server.ended() == 0
        finally:
            server.process.kill()
        # The line is held by git's HTTP helper, so it closes only if that has gone too.
        reader, writer = callers.get_nowait()
        assert (await asyncio.wait_for(reader.read(), 60)).startswith(b"GET /silent.git")
        writer.close()
