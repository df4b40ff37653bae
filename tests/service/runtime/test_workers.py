"""The workers with made-up handlers: leases, turns, parking and draining."""

import asyncio
import time
from contextlib import AsyncExitStack
from datetime import timedelta
from functools import partial

import pytest
import structlog
from sqlalchemy import select, update

from bot.config.server.schema import ServerConfig
from bot.config.settings.environment import read_settings
from bot.git.waits import waiting_for
from bot.github import guards
from bot.service.app.lifecycle import open_service
from bot.service.runtime import leases, stalls, workers
from bot.service.runtime.leases import LeaseLost
from bot.service.runtime.workers import TryAgain, Workers
from bot.store import repos, work_queue
from bot.store.database import StoreError
from bot.store.tables import work
from bot.store.work_queue import Key
from tests.policy.cases import START
from tests.support.waiting import until

KEY = Key("pull", 1, 7)


@pytest.fixture
async def start(tmp_path):
    """Gives the service, and the task that runs its workers."""

    async def start(handler, *keys, slots=2, lapses=0, **seconds):
        settings = read_settings({"PULLWRIGHT_DATA_DIR": str(tmp_path)})
        durations = {name: timedelta(seconds=value) for name, value in seconds.items()}
        config = ServerConfig(version=1).model_copy(update=durations)
        service = await stack.enter_async_context(open_service(settings, config))
        for key in keys:
            service.db.call(repos.remember, key.repo_id, f"org-{key.repo_id}/repo", key.repo_id, START)
            service.db.call(work_queue.make_due, key, cause="the-delivery")
        service.db.call(lambda connection: connection.execute(update(work).values(lapses=lapses)))
        handler = partial(handler, service)
        pools = [({"runs": handler}, 1), ({"pull": handler}, slots)]
        task = asyncio.create_task(
            Workers(
                service.db,
                service.config,
                service.replica,
                service.invalidations,
                service.now,
                service.wake_workers,
                pools,
            ).run()
        )
        stack.push_async_callback(asyncio.wait, [task])
        stack.callback(task.cancel)
        return service, task

    async with AsyncExitStack() as stack:
        yield start


def rows(service):
    return service.db.call(lambda connection: connection.execute(select(work)).all())


async def refused(attempt):
    try:
        await attempt
    except LeaseLost:
        return True
    return False


async def test_once_the_lease_has_passed_on_nothing_of_the_pass_can_write(start):
    results = []

    async def handler(service, _key):
        async def attempts():
            return [
                await refused(asyncio.create_task(service.db.run(work_queue.make_due, Key("land")))),
                await refused(guards.ask("POST /labels")),
                await refused(asyncio.to_thread(leases.ensure_held)),
            ]

        results.append(await attempts())
        steal = update(work).values(owner="another", leased_until=time.time() + 999)
        await service.db.run(lambda connection: connection.execute(steal))
        results.append(await attempts())

    service, _ = await start(handler, KEY)
    await until(lambda: len(results) == 2)
    assert results == [[False] * 3, [True] * 3]
    assert {row.owner for row in rows(service)} == {"another"}


async def test_a_process_that_was_paused_past_its_lease_writes_nothing_and_asks_for_another_look(start):
    results = []

    async def handler(_service, _key):
        if not results:
            time.sleep(leases.deadline() - time.monotonic())
        results.append(await refused(guards.ask("POST /labels")))

    await start(handler, KEY, lease_for=0.9)
    await until(lambda: len(results) == 2)
    assert results == [True, False]


async def test_a_lease_outlives_a_short_outage_and_a_long_one_stops_the_pass(start, monkeypatch):
    renew, renewals, stopped = work_queue.renew, [], asyncio.Event()

    def renew_the_second_time(*args):
        renewals.append(stopped.is_set())
        if len(renewals) != 2:
            raise StoreError("the database is down")
        return renew(*args)

    async def handler(_service, _key):
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    monkeypatch.setattr(work_queue, "renew", renew_the_second_time)
    await start(handler, KEY, lease_for=1.5)
    await until(stopped.is_set)
    assert renewals[:3] == [False] * 3


async def test_an_installation_whose_passes_hang_holds_up_no_other(start):
    begun = []

    async def handler(_service, key):
        begun.append(key.repo_id)
        if key.repo_id == 1:
            await asyncio.Event().wait()

    service, _ = await start(handler, *(Key("pull", 1, number) for number in range(50)))
    await until(lambda: len(begun) == 2)
    service.db.call(repos.remember, 2, "other/repo", 2, START)
    for number in range(3):
        service.db.call(work_queue.make_due, Key("pull", 2, number))
    await until(lambda: len(begun) == 5)
    assert begun == [1, 1, 2, 2, 2]


async def test_passes_that_wait_for_git_hosts_free_their_slots_and_are_listed_while_they_wait(
    start, monkeypatch
):
    begun, answered = [], asyncio.Event()

    async def handler(_service, key):
        begun.append(key)
        with waiting_for(f"https://git.invalid/{key.repo_id}"):
            await answered.wait()
        await asyncio.Event().wait()

    for module, name in ((workers, "SLOW_HOST"), (workers, "POLL"), (stalls, "STALLED"), (stalls, "REPORT")):
        monkeypatch.setattr(module, f"{name}_SECONDS", 0.02)
    keys = [Key("runs"), *(Key("pull", repo, number) for repo in (1, 2, 3) for number in (1, 2))]
    service, _ = await start(handler, *keys)
    await until(lambda: len(service.db.call(work_queue.failing)) == len(keys))
    assert {(one.key, one.failures, one.error) for one in service.db.call(work_queue.failing)} == {
        (key, 0, f"waiting for the git host of https://git.invalid/{key.repo_id}") for key in keys
    }
    answered.set()
    await until(lambda: not service.db.call(work_queue.failing))
    assert sorted(begun) == sorted(keys)


async def test_failing_work_is_parked_until_an_event_and_its_log_names_the_delivery(start, monkeypatch):
    contexts = []

    async def handler(_service, _key):
        contexts.append(structlog.contextvars.get_contextvars())
        if len(contexts) <= work_queue.PARK_AFTER:
            raise TryAgain("GitHub said \0 no")

    monkeypatch.setattr(workers, "back_off", lambda _failures: 0)
    service, _ = await start(handler, KEY)
    [stuck] = await until(lambda: [one for one in service.db.call(work_queue.failing) if one.parked])
    assert (stuck.error, stuck.failures) == ("GitHub said \ufffd no", 10)
    assert timedelta(minutes=20) < stuck.next_try - service.now() <= timedelta(minutes=30)

    service.db.call(work_queue.make_due, KEY, cause="a-comment")
    service.wake_workers()
    await until(lambda: not rows(service))
    assert [(one["delivery"], one["pull"]) for one in contexts[-2:]] == [
        ("the-delivery", 7),
        ("a-comment", 7),
    ]


async def test_draining_lets_passes_finish_for_a_while_starts_none_and_gives_the_rest_back(start):
    begun = []

    async def handler(service, key):
        begun.append(key.pull)
        await until(lambda: service.replica.draining and key.pull == 1)

    service, task = await start(handler, *(Key("pull", 1, number) for number in (1, 2, 3)), drain_for=0.5)
    await until(lambda: len(begun) == 2)
    await service.replica.drain()
    await until(lambda: len(rows(service)) == 2)
    task.cancel()
    await asyncio.wait([task])
    assert begun == [1, 2]
    assert [(row.pull, row.owner, row.failures) for row in rows(service)] == [(2, None, 0), (3, None, 0)]


async def test_suspects_go_one_at_a_time_and_the_run_loop_is_cleared_by_staying_well(start, monkeypatch):
    seen = []

    async def handler(service, key):
        seen.append((key.kind, {row.kind: row.lapses for row in rows(service)}))
        if key.kind == "runs":
            await asyncio.Event().wait()

    async def renew_at_once(lease, db, task):
        if lease.claim.key.kind == "runs":
            await until(lambda: seen)
            await lease._renew(db)
            service.wake_workers()
        await asyncio.wait([task])

    monkeypatch.setattr(leases, "_WELL_AFTER_LEASES", 0)
    monkeypatch.setattr(leases.Lease, "keep", renew_at_once)
    service, _ = await start(handler, KEY, Key("runs"), lapses=2)
    await until(lambda: len(seen) == 2)
    assert seen == [("runs", {"runs": 2, "pull": 2}), ("pull", {"runs": 0, "pull": 2})]


async def test_a_replica_that_outlives_its_lease_takes_back_the_blame(start):
    async def handler(service, _key):
        taken_over = update(work).values(owner="another", leased_until=time.time() + 999, lapses=1)
        await service.db.run(lambda connection: connection.execute(taken_over))
        await service.db.run(work_queue.waits)

    service, _ = await start(handler, KEY, lease_for=0.9)
    await until(lambda: [(row.owner, row.lapses) for row in rows(service)] == [("another", 0)])
