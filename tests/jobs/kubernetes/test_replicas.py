"""Runs in a real control plane, with one replica following them and another answering their pods."""

import pytest
from lightkube.resources.batch_v1 import Job
from lightkube.resources.core_v1 import Pod

from bot.jobs.artifacts.objects import open_storage
from bot.jobs.dispatch import Runners
from bot.jobs.request import Timeouts
from bot.service.doctor.pools import check_pools
from bot.service.runs.journal import DatabaseJournal
from tests.jobs.project import Running, junit, server
from tests.jobs.replicas import artifacts, log_of
from tests.support.minio import minio
from tests.support.waiting import until

pytestmark = pytest.mark.xdist_group("kubernetes")
POOL = {"runner": "kubernetes", "image": "ci:1"}
PROVISIONS = {"secrets": {"hub": {"from_env": "HUB", "env": "TOKEN"}}, "caches": {"pip": {"env": "PIP"}}}


@pytest.fixture
def replica(bot, replicas):
    def make(name, config=None):
        config = config or bot.reachable(server(POOL, **PROVISIONS))
        return replicas.runners(name, config, bot.url, timeouts=Timeouts(poll=0.2))

    return make


async def says(runners, work, words, times=1):
    async def said():
        return (await log_of(runners, work.request.id)).count(words) >= times

    await until(said, f"the job to say {words}")


async def test_a_slice_is_served_by_any_replica_through_a_preemption_a_takeover_and_an_outage(
    bot, kubelet, project, replicas, replica, tmp_path, monkeypatch
):
    monkeypatch.setenv("HUB", "a-secret-value")
    await kubelet.add_nodes("slice", "v6e-8")
    script = f"""
        echo "up $TOKEN"; until [ -e {tmp_path}/open ]; do sleep 0.05; done
        echo "{junit("<testcase name='t'/>")}" > sponge_log.xml
        echo $PULLWRIGHT_WORKER > out.txt; echo wheel > $PIP/kept
    """
    keys = {"accelerator": "v6e-8", "probe": False, "secrets": "hub", "caches": "pip", "artifacts": "out.txt"}
    work = project.work({"run": script, **keys})
    async with minio(tmp_path / "minio") as url:
        replicas.storage = open_storage(url)
        door = await bot.listen(replica("door"))
        first = Running(replica("first"), work)
        await says(door, work, b"up ***", 2)
        await kubelet.end(await kubelet.worker(0), disrupted=True)
        await says(door, work, b"up ***", 4)
        await first.shut_down()
        [job] = await kubelet.all(Job)

        door = await bot.listen(replica("another door"))
        door.store.journal.is_down = True
        second = Running(replica("second"), work)
        await until(lambda: second.starts)
        assert [each["metadata"]["uid"] for each in await kubelet.all(Job)] == [job["metadata"]["uid"]]
        (tmp_path / "open").touch()
        await until(lambda: "503" in kubelet.printed(), "a pod to be put off")
        door.store.journal.is_down = False
        result = await second
        assert (result.conclusion, result.preemptions, result.tests) == ("success", 1, 1)
        assert result.log_tail.encode() == await log_of(door, work.request.id)
        assert await artifacts(door, work) == {"out.txt": "0\n", "worker-1/out.txt": "1\n"}
        assert {key.split("/")[0] for key in replicas.stored()} == {"runs", "caches"}
        assert not replicas.holds("a-secret-value")

        rule = {"run": "cat $PIP/kept $KOKORO_GFILE_DIR/tests/worker-1/out.txt", "caches": "pip"}
        await kubelet.add_nodes("cpus")
        needing = project.work(rule, needs=(("tests", work.request.id),))
        assert (await Running(second.runners, needing)).log_tail == "wheel\n1\n"


async def test_a_sweep_spares_a_job_made_meanwhile_and_follows_a_pool_that_was_removed(
    bot, kubelet, project, replica
):
    await kubelet.add_nodes("cpus")
    holder, work, live = await bot.listen(replica("holder")), project.work("echo up; sleep 600"), []

    async def read_and_stand_still():
        """What it has read is out of date by the time that it goes on."""
        if not (before := list(live)):
            live.append(Running(holder, work))
            await says(holder, work, b"up")
        return [each.work.request.id for each in before]

    await replica("stale").reap(read_and_stand_still)
    assert len(await kubelet.all(Job)) == 1 and not live[0].task.done()

    await live[0].shut_down()
    without = replica("holder", server())
    await without.reap([])
    await until(lambda: kubelet.has_no(Job, Pod), "the objects to go")
    assert await without.store.journal.every("cluster", dict) == {}
    assert (await without.store.logs.unsealed(), await log_of(without, work.request.id)) == ([], b"up\n")


async def test_a_job_from_before_the_store_was_named_is_adopted(
    bot, kubelet, project, replica, replicas, tmp_path
):
    await kubelet.add_nodes("cpus")
    script = f"echo up; until [ -e {tmp_path}/open ]; do sleep 0.05; done; echo done"
    journal = DatabaseJournal(replicas.database)
    before = Runners(bot.reachable(server(POOL)), replicas.folder / "one", bot.url, journal=journal)
    old = Running(await bot.listen(before), project.work(script))
    await until(lambda: old.log)
    await old.shut_down()
    runners = await bot.listen(replica("one"))
    await runners.reap([old.work.request.id])
    (tmp_path / "open").touch()
    result = await Running(runners, old.work)
    assert (result.conclusion, result.preemptions, result.log_tail) == ("success", 0, "up\ndone\n")


async def test_a_pools_check_names_what_is_missing(bot, tmp_path):
    async def obstacle(url=bot.url, **changes):
        config = bot.reachable(server(POOL))
        pools = {"main": config.pools["main"].model_copy(update=changes)}
        return (await check_pools(config.model_copy(update={"pools": pools}), url))["main"]

    assert await obstacle() is None
    assert "may not create jobs, get jobs" in (await obstacle(namespace="default")).what
    assert "`kubeconfig`" in (await obstacle(kubeconfig=tmp_path / "none")).remedy
    assert "`bot_url`" in (await obstacle(None)).remedy
