"""Notifications through the real server, to a chat of the test's own and to issues."""

import asyncio
import json
import time

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from structlog.testing import capture_logs

from bot.config.server.notifications import Destination
from bot.config.server.schema import load_server
from bot.config.settings.environment import read_settings
from bot.service.app.lifecycle import open_service
from bot.service.notifications import alerts
from bot.service.runtime.leases import Lease, LeaseLost
from bot.store import tables, work_queue
from tests.support.command import run_json
from tests.support.controls import operate
from tests.support.handlers import handle
from tests.support.jobs import rules
from tests.support.mirror_scene import SECRET, export
from tests.support.postgres import shared_postgres
from tests.support.stage import BOT, FOLDER

TOKEN = "a-token-in-the-url"
NOTIFY = work_queue.Key("notify")


class Chat:
    """Keeps what each channel accepted. A channel in `down` answers 503."""

    def __init__(self, folder):
        self._folder, self.down, self.received, self.attempts = folder, set(), {}, []
        application = web.Application()
        application.router.add_post(f"/{{channel}}/{TOKEN}", self._take)
        self.server = TestServer(application, host="127.0.0.1")

    async def _take(self, request):
        channel = request.match_info["channel"]
        self.attempts.append((channel, dict(request.query)))
        if channel in self.down:
            return web.Response(status=503, text=str(request.url))
        self.received[channel].append(await request.json())
        return web.Response(text="ok")

    def destination(self, channel, **settings):
        self.received[channel] = []
        (self._folder / channel).write_text(f"{self.server.make_url(f'/{channel}/{TOKEN}')}?key=k\n")
        return {"webhook": {"file": channel}, **settings}

    def texts(self, channel):
        return [body["text"].replace("\u200b", "") for body in self.received[channel]]


@pytest.fixture
async def chat(tmp_path):
    chat = Chat(tmp_path)
    async with chat.server:
        yield chat


async def look(stage):
    """Long enough later for any retry to be due."""
    stage.clock.ahead += 30
    await stage.service.db.run(work_queue.make_due, NOTIFY)
    stage.service.wake_workers()
    await stage.settle()


async def tracker(stage, name, private):
    repo = await stage.github.add_repo(name, {"README.md": "Issues.\n"}, private)
    stage.github.set_role(repo, stage.admin, "admin")
    await stage.admin.request("POST", f"/repos/{name}/issues", {"title": "Alerts"})
    return repo


async def comments(stage, repo):
    return [one["body"] for one in await stage.admin.comments(repo, 1) if one["user"]["login"] == BOT]


async def test_a_private_repositorys_failure_is_told_once_and_an_outage_loses_nothing(stage, chat):
    destinations = {
        "team": chat.destination("team", private=True),
        "open": chat.destination("open", format="json"),
        "slow": chat.destination("slow", format="google-chat", private=True),
        "others": chat.destination("others", repos="other/*"),
    }
    job = {"run": "test ! -e broken", "triggers": "landed", "bisect": False}
    await stage.set_up(rules({"soak": job}), server={"notifications": destinations}, private=True)
    chat.down.add("slow")
    with capture_logs() as logs:
        for files in ({"broken": "x"}, {"broken": "still"}):
            await stage.maintainer.push(stage.repo, "main", files)
            await stage.settle()
            await look(stage)
    assert "the webhook answered 503" in str(logs)
    assert TOKEN not in str(logs)
    await stage.stop()
    await stage.start()
    await stage.maintainer.push(stage.repo, "main", {"broken": None})
    await stage.settle()
    await look(stage)

    failure, recovery = chat.texts("team")
    assert "`acme/library` `soak`: a run after landing failed" in failure
    assert f"{stage.url}/runs/" in failure
    assert "passes again" in recovery
    told = [(one["state"], one["repo"]) for body in chat.received["open"] for one in body["notices"]]
    assert told == [("failed", None), ("recovered", None)]
    assert not any(word in json.dumps(chat.received["open"]) for word in ("library", "soak", "/runs/"))
    assert chat.received["others"] == []
    (slow,) = [row for row in operate(stage, "notify", "list") if row["name"] == "slow"]
    assert (slow["waiting"], slow["error"]) == (2, "the webhook answered 503")

    chat.down.clear()
    stage.clock.ahead += 600
    await look(stage)
    assert chat.texts("slow") == [failure, recovery]
    queries = [query for channel, query in chat.attempts if channel == "slow"]
    assert (len(queries) > 2, len({query["requestId"] for query in queries}), queries[0]["key"]) == (
        True,
        2,
        "k",
    )


async def test_replicas_that_look_at_once_tell_once_whatever_an_older_one_was_set_to(stage, chat, request):
    await stage.set_up(start=False)
    stage.environment["PULLWRIGHT_DATABASE_URL"] = shared_postgres(request.config).new_database()
    settings = read_settings(stage.environment)
    older = load_server(settings.config)
    team = Destination.model_validate(chat.destination("team"), context={"folder": stage.folder})
    newer = older.model_copy(update={"notifications": {"team": team}})
    async with open_service(settings, older) as old:
        assert await handle(old, NOTIFY)
    async with open_service(settings, newer) as one, open_service(settings, newer) as other:
        await one.db.run(park_something)
        await asyncio.gather(
            *(s.db.run(alerts.check_alerts, newer.notifications, s.now()) for s in (one, other) * 3)
        )
        (claim,), _ = await one.db.run(work_queue.claim, ["notify"], "slow replica", 1)
        with Lease(claim, 30, time.monotonic() - 31).in_force(), pytest.raises(LeaseLost):
            await handle(one, NOTIFY)
        assert chat.attempts == []
        for service in (other, one):
            await handle(service, NOTIFY)
    assert chat.texts("team") == ["❌ Pullwright: work keeps failing, and is parked."]


def park_something(connection):
    work_queue.make_due(connection, NOTIFY)
    work = {"generation": 1, "due_at": 0, "leased_until": 0, "installation": 0, "error": "502"}
    parked = {"kind": "prune", "repo_id": 0, "pull": 0, "failures": work_queue.PARK_AFTER}
    connection.execute(tables.work.insert().values(**parked, **work))


async def test_a_leaks_detail_reaches_an_issue_only_while_its_repository_is_private(stage, chat):
    destinations = {
        "ops": {"issue": "acme/ops#1", "private": True},
        "open": chat.destination("open", kinds=["leak", "drift"]),
    }
    await stage.set_up(
        mirror={"poll_every": "1h", "forbid": [SECRET]}, server={"notifications": destinations}, start=False
    )
    ops = await tracker(stage, "acme/ops", private=True)
    await stage.start()
    lost_reply = stage.github.faults.fail("POST", "ops/issues/1/comments", after_effect=True)
    stage.commit_internally({f"{FOLDER}/oops.py": f"{SECRET}\n"})
    await export(stage)
    for _ in range(2):
        await look(stage)
    (refusal,) = await comments(stage, ops)
    assert ("oops.py" in refusal, lost_reply.hits) == (True, 1)

    ops.private = False
    stage.commit_internally({f"{FOLDER}/oops.py": None})
    await export(stage)
    await look(stage)
    bypass = await stage.admin.push(stage.repo, "main", {"README.md": "Edited here.\n"})
    await stage.settle()
    await look(stage)
    _, mended, drift = await comments(stage, ops)
    assert "refusal is mended" in mended
    assert (bypass[:12] in drift, "absorb" in drift) == (True, False)
    assert [text[0] for text in chat.texts("open")] == ["❌", "✅", "❌"]
    assert "oops" not in "".join(chat.texts("open"))

    chat.down.add("open")
    assert await run_json("notify", "test", env=stage.environment, status=1) == [
        {"name": "open", "sent": False, "private": None, "error": "the webhook answered 503"},
        {"name": "ops", "sent": True, "private": False, "error": None},
    ]
    assert SECRET not in str([call.request for call in stage.calls() if "/ops/" not in call.path])
    assert "test message" in (await comments(stage, ops))[-1]
