"""Runs after landing and on a schedule."""

import time

import aiohttp
import pytest

from tests.support.jobs import FAILING_TESTS, Latch, branch_runs, reaches, rules, summary
from tests.support.stage import RULE_FILE
from tests.support.waiting import until

HOUR, DAY = 3600, 86400
LANDED = {"run": "true", "triggers": "landed"}
NIGHTLY = {"run": "true", "schedule": "0 3 * * *"}


@pytest.fixture(autouse=True)
def noon(stage):
    stage.clock.ahead = (12 * HOUR - time.time()) % DAY


async def states(stage, commit=None):
    return await stage.states(None, commit or stage.repo.tip("main"))


async def jobs_run(stage):
    return [run.request.job for run in await branch_runs(stage)]


async def land(stage, text="New.\n", **how):
    commit = await stage.maintainer.push(stage.repo, "main", {"README.md": text})
    await stage.settle(**how)
    return commit


async def later(stage, seconds, **how):
    await stage.wait(seconds, **how)
    await stage.look_again("branch", **how)


async def test_each_landed_commit_is_tested_once_however_it_landed(stage):
    job = {"run": "echo $KOKORO_JOB_TYPE; test ! -e broken", "triggers": ["pull_request", "landed"]}
    await stage.set_up(rules({"test": job}, land={"via": "squash"}, review={"approvals": 1}))
    number = await stage.open(author=stage.colleague)
    await stage.approve(number)
    assert await stage.merged(number)
    assert await states(stage) == {"test / landed": "success"}

    stage.github.faults.drop_webhooks("push")
    unannounced = await stage.maintainer.push(stage.repo, "main", {"broken": "x"})
    await stage.settle()
    assert await states(stage) == {}
    await stage.look_again()
    check = (await stage.checks(None, unannounced))["test / landed"]
    assert (check["conclusion"], "CONTINUOUS_GITHUB" in summary(check)) == ("failure", True)

    await stage.stop()
    await stage.start()
    await stage.maintainer.push(stage.repo, "side", {"other": "x"}, start="main")
    written = len(stage.github.calls)
    await stage.look_again()
    assert await jobs_run(stage) == ["test"]
    assert stage.writes(written) == []


async def test_a_newer_commit_does_not_stop_an_older_ones_run(stage):
    latch = Latch(stage)
    latch.open()
    await stage.set_up(rules({"test": {**LANDED, "run": latch.script}}))
    latch.close()
    commits = [await land(stage, text, runs=False) for text in ("One.\n", "Two.\n")]
    for commit in commits:
        await reaches(stage, None, "test / landed", "in_progress", commit)
    stage.github.faults.fail("PATCH", "check-runs")
    latch.open()
    await stage.settle()
    assert [await states(stage, commit) for commit in commits] == [{"test / landed": "success"}] * 2


async def test_a_rerun_repeats_a_failed_need_and_what_waited_for_it(stage):
    mended = stage.folder / "mended"
    jobs = {
        "build": {"run": f"test -e {mended}; echo built > wheel", "artifacts": "wheel"},
        "test": {**LANDED, "needs": "build", "run": "grep built $KOKORO_GFILE_DIR/build/wheel"},
        "lint": LANDED,
    }
    await stage.set_up(rules(jobs))
    commit = stage.repo.tip("main")
    checks = await stage.checks(None, commit)
    assert checks["test / landed"]["output"]["title"] == "Cancelled: It needs build to pass"

    mended.touch()
    await land(stage)
    stage.github.faults.repeat_webhooks("check_run", "rerequested")
    await stage.maintainer.rerun_check(stage.repo, checks["test / landed"]["id"])
    await stage.settle()
    assert set((await states(stage, commit)).values()) == {"success"}
    assert [run.request.job for run in await branch_runs(stage, commit)][3:] == ["build", "test"]

    await stage.maintainer.rerun_suite(stage.repo, checks["test / landed"]["check_suite"]["id"])
    await stage.settle()
    again = {run.request.job: run for run in (await branch_runs(stage, commit))[5:]}
    assert {name: run.result.conclusion for name, run in again.items()} == dict.fromkeys(jobs, "success")
    assert again["test"].request.needs == (("build", again["build"].request.id),)


async def test_only_those_who_may_test_can_rerun(stage):
    stage.github.add_team("acme/testers", [stage.colleague])
    await stage.set_up(rules({"test": LANDED}, commands={"test": ["admin", "acme/testers"]}))
    for person, expected in [(stage.maintainer, 1), (stage.admin, 2), (stage.colleague, 3)]:
        check = (await stage.checks(None, stage.repo.tip("main")))["test / landed"]
        await person.rerun_check(stage.repo, check["id"])
        await stage.settle()
        assert len(await jobs_run(stage)) == expected


async def test_a_branchs_run_and_a_pull_requests_keep_apart_on_one_commit(stage):
    job = {"run": "test $KOKORO_JOB_TYPE = CONTINUOUS_GITHUB", "triggers": ["pull_request", "landed"]}
    await stage.set_up(rules({"test": job}))
    await stage.maintainer.push(stage.repo, "release", start="main")
    await land(stage)
    number = await stage.maintainer.open_pull(stage.repo, stage.repo, "main", "Release", base="release")
    await stage.settle()
    assert await stage.states(number) == {"test": "failure", "test / landed": "success"}

    await stage.maintainer.rerun_check(stage.repo, (await stage.checks(number))["test"]["id"])
    await stage.settle()
    assert (len(await stage.runs(number)), await jobs_run(stage)) == (2, ["test"])


async def test_a_branchs_runs_get_secrets_and_a_cache_that_no_pull_request_wrote(stage):
    (stage.folder / "hub").write_text("a-secret-value")
    server = {
        "secrets": {"hub": {"file": "hub", "env": "TOKEN", "repos": ["acme/*"]}},
        "caches": {"pip": {"env": "CACHE", "repos": ["acme/*"]}},
    }
    script = 'test -n "$TOKEN"; echo $KOKORO_JOB_TYPE >> $CACHE/seen; cp $CACHE/seen seen'
    job = {"run": script, "secrets": "hub", "caches": "pip", "artifacts": "seen"}
    await stage.set_up(rules({"test": {**job, "triggers": ["pull_request", "landed"]}}), server=server)
    number = await stage.open(author=stage.colleague)
    await land(stage)

    async def seen(run):
        async with aiohttp.request("GET", f"{stage.url}/runs/{run.request.id}/artifacts/seen") as reply:
            return (await reply.text()).split()

    assert await seen((await stage.runs(number))[0]) == ["CONTINUOUS_GITHUB", "PRESUBMIT_GITHUB"]
    assert await seen((await branch_runs(stage))[0]) == ["CONTINUOUS_GITHUB"] * 2


async def test_a_schedule_runs_once_a_slot_and_once_after_downtime(stage):
    await stage.set_up(rules({"build": {"run": "true"}, "nightly": {**NIGHTLY, "needs": "build"}}))
    await later(stage, 14 * HOUR)
    assert await jobs_run(stage) == []
    await later(stage, 2 * HOUR)
    assert await states(stage) == {"build / scheduled": "success", "nightly / scheduled": "success"}

    await stage.stop()
    await stage.start()
    assert await jobs_run(stage) == ["build", "nightly"]
    await stage.stop()
    stage.clock.ahead += 10 * DAY
    await stage.start()
    await later(stage, HOUR)
    assert await jobs_run(stage) == ["build", "nightly"] * 2


async def test_the_bot_wakes_for_a_slot_by_itself(stage):
    await stage.set_up(rules({"nightly": NIGHTLY}))
    stage.clock.ahead += (3 * HOUR - 1 - stage.clock()) % DAY
    await stage.look_again("branch")
    assert await jobs_run(stage) == []
    stage.clock.run()
    await until(lambda: jobs_run(stage), "the slot")


async def test_a_new_or_changed_schedule_owes_nothing_for_the_past(stage):
    await stage.set_up(rules({"nightly": NIGHTLY}))
    for jobs in ({}, {"nightly": NIGHTLY}, {"nightly": {**NIGHTLY, "schedule": "0 5 * * *"}}):
        await stage.set_rules(rules(jobs))
        assert await jobs_run(stage) == []
        await stage.wait(3 * DAY)
    await stage.look_again("branch")
    assert await jobs_run(stage) == ["nightly"]


async def test_a_slot_is_passed_over_while_the_last_ones_run_lasts(stage):
    latch = Latch(stage)
    await stage.set_up(
        rules({"nightly": {**NIGHTLY, "run": latch.script}, "after": {**NIGHTLY, "needs": "nightly"}})
    )
    await later(stage, DAY, runs=False)
    await later(stage, DAY, runs=False)
    waiting = (await stage.checks(None, stage.repo.tip("main")))["after / scheduled"]
    assert waiting["output"]["title"] == "Waiting for nightly to pass"
    latch.open()
    await later(stage, HOUR)
    assert await jobs_run(stage) == ["nightly", "after"]


async def test_nothing_starts_while_the_rules_are_broken(stage):
    jobs = {"test": {**LANDED, "run": FAILING_TESTS}, "nightly": NIGHTLY}
    await stage.set_up(rules(jobs))
    good = stage.repo.tip("main")
    check = (await stage.checks(None, good))["test / landed"]
    assert len(await stage.admin.annotations(stage.repo, check["id"])) == 1

    await stage.admin.push(stage.repo, "main", {RULE_FILE: "version: 1\njobs: [\n"})
    await stage.maintainer.rerun_check(stage.repo, check["id"])
    await later(stage, 3 * DAY)
    assert await jobs_run(stage) == []

    await stage.set_rules(rules(jobs))
    assert await jobs_run(stage) == ["test", "nightly"]
    assert len(await branch_runs(stage, good)) == 1
