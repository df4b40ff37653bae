"""Local jobs on replicas that share a database and a store."""

import time
from dataclasses import replace
from datetime import timedelta

import pytest

from bot.jobs.dispatch import Runners
from bot.jobs.kubernetes.pod_session import STATE, PodAttempt
from bot.jobs.request import Outage
from bot.jobs.source import Source
from bot.model.runs import RunResult
from bot.service.runs.journal import move_files
from tests.jobs.project import Running, processes_naming, server
from tests.jobs.replicas import artifacts, log_of
from tests.support.waiting import until

PROVISIONS = {"secrets": {"hub": {"from_env": "HUB", "env": "TOKEN"}}, "caches": {"pip": {"env": "PIP"}}}
CONFIG = server({"sandbox": False, "preemption_retries": 1}, **PROVISIONS)


@pytest.fixture
def pair(replicas):
    return [replicas.runners(name, CONFIG) for name in ("one", "other")]


async def test_another_replica_has_the_live_log_and_later_all_that_the_run_left(
    replicas, pair, project, tmp_path, monkeypatch
):
    monkeypatch.setenv("HUB", "a-secret-value")
    one, other = pair
    script = f"""
        echo "$KOKORO_BUILD_NUMBER $TOKEN"; until [ -e {tmp_path}/go ]; do sleep 0.02; done
        echo 'echo built' > tool; chmod +x tool; echo wheel > $PIP/kept; echo done
    """
    build = project.work({"run": script, "artifacts": "tool", "secrets": "hub", "caches": "pip"})
    running = Running(one, build)
    assert await until(lambda: log_of(other, build.request.id)) == b"1 ***\n"
    assert not replicas.holds("a-secret-value")
    (tmp_path / "go").touch()
    await running
    assert await log_of(other, build.request.id, 6) == b"done\n"
    assert not list((replicas.folder / "one/jobs/runs").iterdir())
    assert await other.store.logs.unsealed() == []

    assert await other.inherit(build.request.id, "heir")
    assert b"is reused" in await log_of(one, "heir")
    rule = {"run": "$KOKORO_GFILE_DIR/build/tool; cat $PIP/kept; echo $KOKORO_BUILD_NUMBER", "caches": "pip"}
    needing = project.work(rule, needs=(("build", "heir"),))
    assert (await Running(other, needing)).log_tail == "built\nwheel\n2\n"

    forgetful = replicas.runners("third", CONFIG.model_copy(update={"keep_runs": timedelta(0)}))
    await forgetful.reap(["heir"])
    assert {key.split("/")[1] for key in replicas.stored()} == {"heir"}
    assert (await artifacts(one, build), await log_of(one, build.request.id)) == (None, b"")


async def test_a_run_that_inherited_a_pass_and_then_runs_after_all_keeps_its_own_files(pair, project):
    one, other = pair
    source, heir = (project.work({"run": "echo $KOKORO_BUILD_ID > out", "artifacts": "out"}) for _ in "ab")
    await Running(one, source)
    assert await one.inherit(source.request.id, heir.request.id)
    await Running(one, heir)
    assert await artifacts(other, heir) == {"out": f"{heir.request.id}\n"}
    assert await log_of(other, heir.request.id) == b""


async def test_a_stored_cache_reaches_no_other_repository_pull_request_or_level_of_trust(pair, project):
    one, other = pair
    rule = {"run": "ls $PIP; touch $PIP/planted", "caches": "pip"}
    await Running(one, project.work(rule, trusted=False))
    elsewhere = replace(project.work(rule, trusted=False), repo_id=43)
    others = [project.work(rule, 8, trusted=False), elsewhere, project.work(rule)]
    for work in [*others, project.work(rule, None, trigger="landed")]:
        assert (await Running(other, work)).log_tail == ""
    assert (await Running(other, project.work(rule, trusted=False))).log_tail == "planted\n"


async def test_a_pods_token_ends_though_an_outage_came_just_after_the_result(pair, project):
    one, other = pair
    work = project.work("true")
    attempt = PodAttempt.new(work.request.id, Source("", {}, ""), 0)
    await one.store.journal.save(STATE, work.request.id, attempt)
    await one.store.record(work.request.id, RunResult("timed_out"))
    assert (await Running(other, work)).conclusion == "timed_out"
    assert await one.pod_session(work.request.id, attempt.token) is None


@pytest.mark.parametrize("down", ["store", "database"])
async def test_a_job_that_ends_during_an_outage_loses_nothing_and_is_not_run_again(
    replicas, pair, project, tmp_path, down
):
    one, other = pair
    script = f"echo x >> {tmp_path}/starts; until [ -e {tmp_path}/go ]; do sleep 0.02; done; echo a | tee out"
    running = Running(one, work := project.work({"run": script, "artifacts": "out"}))
    await until((tmp_path / "starts").exists)
    away = replicas.storage.root.rename(tmp_path / "away")
    one.store.journal.is_down = down == "database"
    (tmp_path / "go").touch()
    with pytest.raises(Outage):
        await running

    away.rename(replicas.storage.root)
    one.store.journal.is_down = False
    result = await Running(one, work)
    assert (result.conclusion, await artifacts(other, work)) == ("success", {"out": "a\n"})
    assert await log_of(other, work.request.id) == b"a\n"
    assert await Running(other, work) == result
    assert (tmp_path / "starts").read_text() == "x\n"


async def test_a_verdict_does_not_wait_for_the_store_to_take_its_log(replicas, pair, project, tmp_path):
    one, other = pair
    away = replicas.storage.root.rename(tmp_path / "away")
    assert (await Running(one, work := project.work("echo said"))).conclusion == "success"
    assert await log_of(other, work.request.id) == b"said\n"
    away.rename(replicas.storage.root)
    await other.reap([])
    assert (await other.store.logs.unsealed(), await log_of(one, work.request.id)) == ([], b"said\n")


async def test_a_job_dies_when_its_replica_stands_still_and_its_starts_are_bounded(pair, project, tmp_path):
    one, other = pair
    work = project.work(f"echo x >> {tmp_path}/starts; exec -a {tmp_path}/sleeper sleep 60")
    one.store.journal.deadline = lambda: time.monotonic() + 2
    first = Running(one, work)
    await until(lambda: processes_naming(f"{tmp_path}/sleeper"))
    # The event loop stands still, as in a paused process, so only the harness can end the job.
    give_up = time.monotonic() + 20
    while processes_naming(f"{tmp_path}/sleeper"):
        assert time.monotonic() < give_up
        time.sleep(0.05)
    with pytest.raises(Outage, match="lease"):
        await first

    second = Running(other, work)
    await until(lambda: (tmp_path / "starts").read_text() == "x\nx\n")
    await second.shut_down()
    result = await Running(other, work)
    assert (result.conclusion, result.infrastructure, result.interruptions) == ("failure", True, 2)
    assert (tmp_path / "starts").read_text() == "x\nx\n"


async def test_a_data_folder_from_before_the_store_still_opens_and_can_be_moved_in(replicas, pair, project):
    one, other = pair
    work = project.work({"run": "echo $KOKORO_BUILD_NUMBER | tee out", "artifacts": "out"})
    await Running(Runners(CONFIG, replicas.folder / "one", None), work)
    (replicas.folder / "one/jobs/runs" / work.request.id / "result.json").unlink()
    assert (await artifacts(one, work), await log_of(one, work.request.id)) == ({"out": "1\n"}, b"1\n")
    assert await artifacts(other, work) is None

    move = (replicas.database, replicas.folder / "one", replicas.storage.root.as_uri())
    assert [await move_files(*move), await move_files(*move)] == [1, 0]
    assert (await artifacts(other, work), await log_of(other, work.request.id)) == ({"out": "1\n"}, b"1\n")
