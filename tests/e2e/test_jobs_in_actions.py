"""Jobs that are handed to GitHub Actions."""

import re
from functools import partial
from pathlib import Path

import pytest

from bot.jobs import dispatch
from tests.support.jobs import reaches, rules
from tests.support.stage import FILES
from tests.support.waiting import until

MANUAL = (Path(__file__).parents[2] / "docs/operating/runners.md").read_text()
WORKFLOW = re.search(r"```yaml\n(run-name:.*?)```", MANUAL, re.S)[1]


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(dispatch, "Timeouts", partial(dispatch.Timeouts, outside_poll=0.1))


async def set_up(stage, **job):
    files = FILES | {".github/workflows/tpu.yml": WORKFLOW}
    await stage.set_up(rules({"tpu": {"workflow": "tpu.yml", **job}}), files)
    return await stage.open()


async def dispatched(stage, number):
    await stage.say(stage.maintainer, number, "/test", runs=False)
    run = (await until(lambda: stage.repo.workflow_runs, "the dispatch"))[-1]
    run.status = "in_progress"
    await reaches(stage, number, "tpu", "in_progress")
    return run


@pytest.mark.parametrize(
    ("stage", "ending", "expected"),
    [({}, "success", "success"), ({"enterprise": True}, "skipped", "failure")],
    indirect=["stage"],
)
async def test_the_documented_workflow_gets_the_granted_commit_and_decides_the_check(stage, ending, expected):
    number = await set_up(stage)
    run = await dispatched(stage, number)
    assert (run.branch, run.inputs["commit"], run.inputs["trusted"]) == (
        "main",
        await stage.head(number),
        "false",
    )

    run.status, run.conclusion = "completed", ending
    await stage.settle()
    check = (await stage.checks(number))["tpu"]
    assert (check["conclusion"], check["details_url"]) == (
        expected,
        f"{stage.repo.url}/actions/runs/{run.id}",
    )


async def test_neither_a_lost_reply_nor_a_restart_dispatches_twice(stage):
    number = await set_up(stage)
    stage.github.faults.fail("POST", "dispatches", after_effect=True)
    run = await dispatched(stage, number)
    await stage.stop()
    run.status, run.conclusion = "completed", "success"
    await stage.start()
    assert await stage.states(number) == {"tpu": "success"}
    assert stage.repo.workflow_runs == [run]


async def test_someone_elses_run_with_our_title_is_not_taken_for_ours(stage):
    number = await set_up(stage)
    stage.github.faults.fail("POST", "dispatches")
    await stage.say(stage.maintainer, number, "/test", runs=False)
    [ours] = await stage.runs(number)
    path = "/repos/acme/library/actions/workflows/tpu.yml/dispatches"
    await stage.colleague.request("POST", path, {"ref": "main", "inputs": {"run_id": ours.request.id}})
    [theirs], since = stage.repo.workflow_runs, len(stage.github.calls)
    theirs.status, theirs.conclusion = "completed", "success"
    await until(lambda: sum(call.path.endswith("/runs") for call in stage.calls(since)) > 2, "some searches")
    assert await stage.states(number) == {"tpu": "queued"}


async def test_a_push_cancels_the_workflow(stage):
    number = await set_up(stage)
    run = await dispatched(stage, number)
    await stage.push(number, {"core/new.py": "other\n"})
    await stage.settle()
    assert run.conclusion == "cancelled"
    assert await stage.states(number, run.inputs["commit"]) == {"tpu": "cancelled"}


@pytest.mark.parametrize(
    ("job", "permission", "said"),
    [
        ({"workflow": "other.yml"}, "write", "The branch main has no workflow other.yml"),
        ({"inputs": {"shard": "1"}}, "write", 'Unexpected inputs provided: ["shard"]'),
        ({}, "read", "the App needs actions=write"),
    ],
)
async def test_a_refused_dispatch_fails_the_check_with_the_cause(stage, job, permission, said):
    stage.app.permissions["actions"] = permission
    number = await set_up(stage, **job)
    await stage.say(stage.maintainer, number, "/test")
    check = (await stage.checks(number))["tpu"]
    assert check["conclusion"] == "failure"
    assert said in check["output"]["title"]
