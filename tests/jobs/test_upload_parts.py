"""A real harness against two replicas, behind a proxy that limits sizes as an ingress does."""

import asyncio
import itertools
import os
import sys
import time
from contextlib import AsyncExitStack
from dataclasses import replace

import aiohttp
import pytest
from aiohttp import web

from bot.harness import link
from bot.jobs.artifacts import upload_parts
from bot.jobs.artifacts.blobs import Blob
from bot.jobs.artifacts.folders import run_key
from bot.jobs.inputs.job import Job, harness
from bot.jobs.inputs.placement import assignment_for
from bot.jobs.inputs.stream import Feed
from bot.jobs.kubernetes.cluster import JobView, PodView
from bot.jobs.kubernetes.outcome import OutcomeTracker
from bot.jobs.kubernetes.pod_session import STATE, PodAttempt, PodSession, StoredWork
from bot.jobs.request import Outage, Timeouts
from bot.web import connections
from bot.web.connections import BoundedSite
from bot.web.runs import transfer as run_transfer
from tests.jobs.project import server
from tests.jobs.replicas import Replicas
from tests.support.waiting import until

LIMIT = 1 << 20
SCRIPT = "for n in 1 2 3; do cat noise; done > copy"


class Scene:
    """An attempt that waits for its pod. The proxy gives each request to the next replica."""

    def __init__(self, stack, project, folder):
        self.stack, self.project, self.folder = stack, project, folder
        self.requests, self.meddle = [], lambda _request: None

    async def _listen(self, app):
        await (runner := web.AppRunner(app, shutdown_timeout=0.1)).setup()
        self.stack.push_async_callback(runner.cleanup)
        await BoundedSite(runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{runner.addresses[0][1]}"

    async def _forward(self, request):
        body, headers = await request.read(), {"Authorization": request.headers["Authorization"]}
        self.requests.append(path := request.path_qs.partition("/workers/0/")[2])
        url = next(self._turns) + request.path_qs
        async with self.session.request(request.method, url, data=body, headers=headers) as reply:
            try:
                await reply.read()
            except aiohttp.ClientPayloadError:
                return web.Response(status=502)
            ours = {name: value for name, value in reply.headers.items() if name.startswith("Pullwright")}
            answer = web.Response(status=reply.status, body=await reply.read(), headers=ours)
        assert len(answer.body) <= LIMIT
        return instead if (instead := self.meddle(path)) is not None else answer

    async def start(self):
        self.noise = os.urandom(LIMIT).hex()
        self.project.commit({"noise": self.noise})
        config, self.replicas = server({"runner": "kubernetes", "image": "ci:1"}), Replicas(self.folder)
        self.stack.callback(self.replicas.database.close)
        runners = [self.replicas.runners(name, config) for name in ("one", "two")]
        work, self.store = self.project.work({"run": SCRIPT, "artifacts": ["copy"]}), runners[0].store
        job, self.id = Job(work, assignment_for(config, work), self.store.files, {}), work.request.id
        self.job = job
        await self.store.begin(self.id)
        attempt = PodAttempt.new(self.id, await self.store.share_source(self.id, await job.prepare()), 0)
        attempt.subject, attempt.started_at, self.token = StoredWork.of(job), time.time(), attempt.token
        await self.store.journal.save(STATE, self.id, attempt)
        apps = [web.Application() for _ in runners]
        for app, each in zip(apps, runners, strict=True):
            app.add_routes(run_transfer.routes(each))
        self.urls = [await self._listen(app) for app in apps]
        self._turns, proxy = itertools.cycle(self.urls), web.Application(client_max_size=LIMIT)
        proxy.router.add_route("*", "/{path:.*}", self._forward)
        self.session = await self.stack.enter_async_context(aiohttp.ClientSession())
        self.proxy, self.path = await self._listen(proxy), f"/transfer/{run_key(self.id)}"
        return self

    async def run_pod(self):
        (pod := self.folder / "pod").mkdir()
        (pod / "harness.pyz").write_bytes(harness("remote"))
        ours = {"PULLWRIGHT_RUN_URL": self.proxy + self.path, "PULLWRIGHT_RUN_TOKEN": self.token}
        process = await asyncio.create_subprocess_exec(
            sys.executable, pod / "harness.pyz", pod, env=os.environ | ours
        )
        try:
            return await asyncio.wait_for(process.wait(), 60)
        finally:
            if process.returncode is None:
                process.kill()

    async def ask(self, method, path, data=None):
        """Of the first replica itself. Gives the status and the body."""
        url, headers = (
            f"{self.urls[0]}{self.path}/workers/0/{path}",
            {"Authorization": f"Bearer {self.token}"},
        )
        async with self.session.request(method, url, data=data, headers=headers) as reply:
            return reply.status, await reply.read()

    async def attempt(self):
        return await self.store.journal.load(STATE, self.id, PodAttempt)


@pytest.fixture
async def scene(project, tmp_path, monkeypatch):
    monkeypatch.setattr(run_transfer, "INPUT_PART_BYTES", LIMIT // 4)
    async with AsyncExitStack() as stack:
        yield await Scene(stack, project, tmp_path).start()


async def test_large_transfers_pass_a_small_limit_and_a_failure_repeats_only_its_own_part(scene):
    second = f"input?offset={LIMIT // 4}"
    failures = {second: 502, "output/parts/2": 404}

    def meddle(path):
        if path == "output/parts/1" and scene.requests.count(path) == 1:
            scene.replicas.storage.delete([key for key in scene.replicas.stored() if key.endswith("-0/1")])
        if path.startswith("output/parts?") and scene.requests.count(path) == 3:
            return web.Response(status=504)  # The output was taken, but the pod does not hear of it.
        return web.Response(status=failures.pop(path)) if path in failures else None

    scene.meddle = meddle
    assert await scene.run_pod() == 0
    repeated = {path for path in scene.requests if scene.requests.count(path) > 1}
    assert repeated == {second, "output/parts/1", "output/parts/2", "output/parts?count=7"}
    attempt = await scene.attempt()
    assert attempt.endings[0].passed
    await scene.store.gather(scene.id, list(attempt.handed.values()))
    assert await (await scene.store.artifacts(scene.id))["copy"].part(0) == scene.noise.encode() * 3
    await scene.store.seal(scene.id)
    assert [key for key in scene.replicas.stored() if key.startswith("scratch/")] == []


async def test_a_download_starts_again_if_a_file_is_replaced_on_the_way(scene):
    def meddle(path):
        if scene.requests == ["input?offset=0"]:
            scene.replicas.storage.copy(pack, pack)

    pack, scene.meddle = (await scene.attempt()).source.pack, meddle
    assert await scene.run_pod() == 0
    assert scene.requests.count("input?offset=0") == 2


async def test_a_pod_waits_out_the_store_and_the_time_is_not_held_against_its_job(scene, monkeypatch):
    def fail_once(call):
        def attempt(*args):
            monkeypatch.setattr(scene.replicas.storage, call.__name__, call)
            raise Outage("the bucket failed")

        monkeypatch.setattr(scene.replicas.storage, call.__name__, attempt)

    fail_once(scene.replicas.storage.read)
    fail_once(scene.replicas.storage.put)
    assert await scene.run_pod() == 0
    attempt = await scene.attempt()
    assert attempt.endings[0].passed and attempt.outage_at

    def verdict(outage_at, *pods):
        stalled = replace(attempt, endings={}, started_at=1, outage_at=outage_at)
        tracker = OutcomeTracker(PodSession(scene.job, stalled, 0, scene.store), Timeouts(overrun=-0.5))
        return tracker.decide(JobView(False, None), pods, time.time())

    assert verdict(None)[0].problem == "timeout"
    assert verdict(attempt.outage_at) is None
    expired = PodView(0, True, True, True, False, False, ("DeadlineExceeded",))
    assert "storage was down" in verdict(attempt.outage_at, expired).reason


async def test_the_input_and_the_output_can_still_go_whole(scene):
    status, whole = await scene.ask("GET", "input")
    assert status == 200 and len(whole) > LIMIT and whole.endswith(b'{"kind": "end"}\n')

    async def stream():
        yield b'{"kind": "artifact", "name": "big", "size": %d}\n' % (2 * LIMIT)
        yield bytes(2 * LIMIT) + b'{"kind": "end"}\n'

    assert (await scene.ask("PUT", "output", stream()))[0] == 200
    assert (await scene.attempt()).endings[0].passed


async def test_parts_are_held_to_the_jobs_limits(scene):
    assert link.PART_BYTES == upload_parts.PART_BYTES
    assert (await scene.ask("PUT", "output/parts/0", bytes(upload_parts.PART_BYTES + 2)))[0] == 413
    assert (await scene.ask("PUT", "output/parts/999999", b"x"))[0] == 400
    assert (await scene.ask("POST", "output/parts?count=-1"))[0] == 400
    assert await scene.ask("POST", "output/parts?count=999999") == (200, b'{"missing": []}')
    assert (await scene.attempt()).endings[0].problem == "large-artifact"


async def test_the_input_is_the_same_wherever_it_is_cut(tmp_path):
    async def read(*span):
        return b"".join([chunk async for chunk in feed.chunks(*span)])

    for name, text in {"a": "first", "b": "", "c": "last"}.items():
        (tmp_path / name).write_text(text)
    feed = Feed({"run": "true"}, {name: Blob.on_disk(tmp_path / name) for name in "abc"})
    whole = await read()
    assert len(whole) == len(feed.plan) + feed.size
    for cut in range(1, feed.size + 1):
        assert await read(0, cut) + await read(cut) == whole


async def test_a_slow_pods_part_is_outside_the_limits_on_strangers(scene, monkeypatch):
    async def slowly():
        yield b"x"
        await until(lambda: vouched)
        for _ in range(3):
            yield bytes(100_000)
            await asyncio.sleep(0)

    def vouch(request):
        connections.allow_long_upload(request)
        vouched.append(request)

    vouched = []
    monkeypatch.setattr(connections, "MAX_UNFINISHED_BYTES", 1000)
    monkeypatch.setattr(run_transfer, "allow_long_upload", vouch)
    assert await scene.ask("PUT", "output/parts/0", slowly()) == (200, b"{}")
