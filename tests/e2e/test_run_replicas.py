"""Runs on real `serve` processes that share PostgreSQL and a store, while the one in charge is disturbed."""

import asyncio
import os
import signal
from contextlib import closing, suppress

import aiohttp
import pytest
from sqlalchemy import select
from structlog.testing import capture_logs

from bot.model.runs import RunRequest
from bot.service.runs import admin as run_admin
from bot.service.runs import store as run_store
from bot.service.runs.loop import UNSHARED
from bot.store import audit, replicas, tables
from bot.store.database import Database
from tests.jobs.project import processes_naming
from tests.jobs.test_external import ci  # noqa: F401
from tests.support.browser import fetch
from tests.support.command import COMMAND
from tests.support.controls import invoke
from tests.support.jobs import Latch, reaches, rules
from tests.support.network import free_port
from tests.support.postgres import shared_postgres
from tests.support.waiting import until

# ruff: noqa: F811


@pytest.fixture
async def serve(stage):
    started = []

    async def start(port):
        own = {"PORT": str(port), "PULLWRIGHT_DATA_DIR": str(stage.folder / f"data-{port}")}
        with (stage.folder / f"server-{port}.log").open("ab") as log:
            env = os.environ | stage.environment | own
            started.append(await asyncio.create_subprocess_exec(*COMMAND, "serve", env=env, stderr=log))

        async def ready():
            with suppress(aiohttp.ClientError):
                async with aiohttp.request("GET", f"http://127.0.0.1:{port}/readyz") as reply:
                    return reply.ok

        await until(ready, "the server")
        return started[-1]

    yield start
    for process in started:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


async def test_nothing_is_doubled_when_the_holder_is_paused_and_the_next_is_killed(stage, serve, ci, request):
    starts, sleeper = stage.folder / "starts", f"{stage.folder}/sleeper"
    script = f"""
        exec 9> {stage.folder}/lock; flock -n 9 || touch {stage.folder}/side-by-side
        echo x >> {starts}; echo up
        test -e {stage.folder}/go || exec -a {sleeper} sleep 600
        echo built > out
    """
    jobs = {"here": {"run": script, "artifacts": "out", "accelerator": "v6e-4", "probe": False}}
    pool = {"runner": "local", "accelerators": ["v6e"], "repos": ["acme/*"], "sandbox": False, "chips": 4}
    endpoint = {
        "url": ci.config().endpoints["ci"].url,
        "token": {"from_env": "CI_TOKEN"},
        "repos": ["acme/*"],
    }
    server = {
        "lease_for": "4s",
        "pools": {"here": pool | {"preemption_retries": 20}},
        "endpoints": {"ci": endpoint},
    }
    await stage.set_up(rules(jobs | {"outside": {"endpoint": "ci"}}), server=server, start=False)
    (stage.folder / "store").mkdir()
    url, other_port = shared_postgres(request.config).new_database(), free_port()
    stage.environment |= {
        "PULLWRIGHT_DATABASE_URL": url,
        "PULLWRIGHT_STORAGE_URL": f"file://{stage.folder}/store",
    }

    first = await serve(stage.port)
    number = await stage.open(author=stage.colleague, settle=False)
    await until(lambda: processes_naming(sleeper) and ci.reads, "both jobs to start")
    second = await serve(other_port)
    with closing(Database.open(url)) as database:
        [local] = [one for one in await database.run(run_store.live) if one.request.job == "here"]
        holder = select(tables.work.c.owner).where(tables.work.c.kind == "runs")
        before, count = await database.run(lambda one: one.scalar(holder)), starts.read_text().count("x")

        first.send_signal(signal.SIGSTOP)
        await until(lambda: starts.read_text().count("x") > count, "a second start")
        first.send_signal(signal.SIGCONT)
        assert await database.run(lambda one: one.scalar(holder)) != before
        async with aiohttp.ClientSession() as client:
            page = f"{stage.url}/runs/{local.request.id}"

            async def shows_the_live_log():
                return (await fetch(client, f"{page}/log")).page == "up\n"

            await until(shows_the_live_log, "the first replica to serve the second's log")
            (stage.folder / "go").touch()
            ci.status = {"state": "success"}
            second.kill()

            async def ended():
                return await stage.states(number) == {"here": "success", "outside": "success"}

            await until(ended, "both checks")
            assert (await fetch(client, f"{page}/artifacts/out")).page == "built\n"
        result = (await database.run(run_store.by_id, [local.request.id]))[local.request.id].result

    assert 3 <= starts.read_text().count("x") <= 1 + result.interruptions
    assert not (stage.folder / "side-by-side").exists() and not processes_naming(sleeper)
    assert result.chip_hours > 4 * 4 / 3600
    assert "Its server stopped" in (await stage.checks(number))["here"]["output"]["summary"]
    assert (len(ci.puts), ci.deletes) == (1, 0)


async def test_a_drain_waits_for_a_local_job_and_admits_no_other(stage, monkeypatch):
    latch = Latch(stage)
    jobs = {"first": {"run": latch.script}, "second": {"run": "true"}}
    pool = {"runner": "local", "accelerators": ["cpu"], "repos": ["acme/*"], "sandbox": False, "slots": 1}
    await stage.set_up(rules(jobs), server={"pools": {"here": pool}, "drain_for": "10m"})
    number = await stage.open(author=stage.colleague, settle=False)
    await reaches(stage, number, "first", "in_progress")
    monkeypatch.setattr(stage.service.db, "is_shared", True)
    with capture_logs() as said:
        await stage.service.db.run(replicas.beat, "other", "host:1", "1", 60, False)
        await until(lambda: any(line["event"] == UNSHARED for line in said), "the warning")

    draining = asyncio.create_task(stage.service.replica.drain())
    await until(lambda: stage.service.replica.draining)
    latch.open()
    await asyncio.wait_for(draining, 60)
    first, second = await stage.runs(number)
    assert (first.result.conclusion, first.result.interruptions, second.is_admitted) == ("success", 0, False)

    invoke(stage.environment, "runs", "prioritise", second.request.id)
    await stage.service.db.run(
        run_admin.cancel, (second.request.id,), "Not now", stage.service.now(), "admin"
    )
    cancelled, prioritised = await stage.service.db.run(audit.page, actions=("cancel", "prioritise"))
    assert (cancelled.actor, cancelled.detail, cancelled.pull) == ("admin", "second: Not now", number)
    assert (prioritised.subject, prioritised.actor.startswith("terminal:")) == (second.request.id, True)


async def test_a_queued_run_does_not_start_where_jobs_are_not_live(stage):
    await stage.set_up(rules({}), server={"modes": {"acme/*": "shadow"}})
    asked = RunRequest(
        "left-over", "test", "cpu", stage.repo.tip("main"), "main", "", '{"run": "true"}', True, "landed"
    )
    await stage.service.db.run(run_store.add, asked, stage.repo.id, None, stage.service.now())
    stage.service.wake_workers()

    async def wait():
        return (await stage.service.db.run(run_store.live))[0].booking.wait

    assert (await until(wait)).reason == "not_live"
    assert not stage.writes()
