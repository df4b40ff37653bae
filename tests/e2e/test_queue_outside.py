"""The merge queue's wiring to outside checks and outside runners."""

import asyncio

import pytest

from bot.service.queue import store as queue_store
from bot.service.runtime.branches import Branches
from tests.e2e.test_jobs_in_actions import WORKFLOW, quick_polls  # noqa: F401
from tests.e2e.test_merge_queue import open_each, queue_together
from tests.e2e.test_queue_views import PAGE, page
from tests.jobs.test_external import ci  # noqa: F401
from tests.support.controls import operate
from tests.support.jobs import rules
from tests.support.stage import FILES
from tests.support.waiting import until

# ruff: noqa: F811
RULES = """
    review: {approvals: 1}
    land: {via: squash, queue: {checks: [{name: lint, app: github-actions}], parallel: 1}}
"""


def pushed(stage):
    return [commit for ref, commit in stage.repo.refs.items() if "/pullwright/queue/main/" in ref]


async def report(stage, conclusion):
    (commit,) = pushed(stage)
    actions = await stage.github.start_workflow(stage.repo, commit, event="push")
    await actions.set_check(stage.repo, commit, "lint", conclusion)
    await stage.settle()
    return commit


def names(stage, commit):
    return {"a", "b"} & set(stage.git(stage.repo.path, "ls-tree", "--name-only", commit).split())


async def test_an_outside_check_judges_each_attempt_and_only_the_culprit_leaves(stage):
    await stage.set_up(RULES)
    one, two = await open_each(stage, "a", "b")
    await queue_together(stage, [one, two])
    await stage.admin.set_status(stage.repo, pushed(stage)[0], "lint", "success")
    await stage.settle()
    tested = []
    while pushed(stage):
        has = names(stage, pushed(stage)[0])
        tested.append((await report(stage, "failure" if "b" in has else "success"), has))
    assert [has for _, has in tested] == [{"a", "b"}, {"a"}, {"a", "b"}]
    assert len({commit for commit, _ in tested}) == 3
    assert [await stage.merged(one), await stage.merged(two)] == [True, False]
    assert f"/commit/{tested[-1][0]}" in (await stage.replies(two))[-1]
    assert f"#{one} #{two} Batch Failed lint failed, as an outside check" in await page(stage, PAGE)


@pytest.mark.parametrize("mishap", ["pause", "rules"])
async def test_a_branch_that_is_no_longer_needed_is_removed(stage, mishap):
    await stage.set_up(RULES)
    (number,) = await open_each(stage, "a")
    await stage.approve(number)
    assert len(pushed(stage)) == 1
    if mishap == "pause":
        operate(stage, "pause", "landing", "--all", "--reason", "a look")
        await stage.say(stage.maintainer, number, "/hold")
        assert pushed(stage)
        operate(stage, "resume", "landing", "--all")
        await stage.look_again("land")
    else:
        await stage.stop()
        # One that a restored backup has no record of, and a person's.
        for name in (f"main/{stage.repo.tip('main')[:12]}", "mine"):
            stage.git(stage.repo.path, "update-ref", f"refs/heads/pullwright/queue/{name}", "main")
        await stage.start()
        await stage.admin.push(stage.repo, "main", {".github/pullwright.yaml": "version: 1\n"})
    await stage.settle()
    assert not pushed(stage) and not await stage.merged(number)
    assert bool(stage.repo.tip("pullwright/queue/mine")) == (mishap == "rules")


async def test_nothing_is_pushed_in_shadow(stage):
    await stage.set_up(
        RULES, server={"modes": {"acme/*": {"mode": "live", "features": {"landing": "shadow"}}}}
    )
    (number,) = await open_each(stage, "a")
    await stage.approve(number)
    await stage.look_again("land")
    assert (await stage.service.db.run(queue_store.of_repo, stage.repo.id))["main"].candidates
    assert not pushed(stage)


async def trouble(stage):
    return (await stage.service.db.run(queue_store.of_repo, stage.repo.id))["main"].outside_trouble


async def test_a_refused_branch_and_a_silent_check_are_explained_and_blame_nobody(stage):
    await stage.set_up(RULES)
    stage.github.add_ruleset(stage.repo, "no new branches", "~ALL", ["creation"])
    (number,) = await open_each(stage, "a")
    await stage.approve(number)
    assert "GitHub refused the candidate's branch" in await stage.status(number)
    stage.repo.rulesets.clear()
    for seconds in (301, 601):
        await stage.wait(seconds)
        await stage.look_again("land")
    assert "lint has not reported" in await stage.status(number) and "lint has not" in await trouble(stage)
    await report(stage, "success")
    assert await stage.merged(number) and not await trouble(stage)


async def test_a_workflow_job_gets_the_candidate_that_lands(stage):
    jobs = {"tpu": {"workflow": "tpu.yml", "triggers": ["queue"]}}
    text = rules(jobs, land={"via": "squash"}, review={"approvals": 1})
    await stage.set_up(text, FILES | {".github/workflows/tpu.yml": WORKFLOW})
    await queue_together(stage, await open_each(stage, "a", "b"), runs=False)
    (run,) = await until(lambda: stage.repo.workflow_runs, "the dispatch")
    assert pushed(stage) == [run.inputs["commit"]]
    run.status, run.conclusion = "completed", "success"
    await stage.settle()
    assert stage.git(stage.repo.path, "diff", "main", run.inputs["commit"]) == ""
    assert names(stage, "main") == {"a", "b"} and not pushed(stage)


async def set_up_endpoint(stage, ci):
    jobs = {"tpu": {"endpoint": "ci", "triggers": ["queue"]}}
    endpoint = {
        "url": ci.config().endpoints["ci"].url,
        "token": {"from_env": "CI_TOKEN"},
        "repos": ["acme/*"],
    }
    text = rules(jobs, land={"via": "squash"}, review={"approvals": 1})
    await stage.set_up(text, server={"endpoints": {"ci": endpoint}})


@pytest.mark.parametrize("leaves", [False, True])
async def test_a_stop_during_a_candidates_push_doubles_no_run_and_leaves_no_branch(
    stage, ci, monkeypatch, leaves
):
    await set_up_endpoint(stage, ci)
    (number,) = await open_each(stage, "a")
    move, pushing = Branches.move, asyncio.Event()

    async def hang(*args):
        monkeypatch.setattr(Branches, "move", move)
        await move(*args)
        pushing.set()
        await asyncio.Event().wait()

    monkeypatch.setattr(Branches, "move", hang)
    await stage.maintainer.review(stage.repo, number)
    await until(pushing.is_set, "the push")
    await stage.stop()
    [first] = pushed(stage)
    if leaves:
        await stage.colleague.edit_pull(stage.repo, number, state="closed")
    ci.status = {"state": "success"}
    await stage.start()
    await stage.look_again()
    assert not pushed(stage) and await stage.merged(number) != leaves
    if not leaves:
        [(_, asked)] = ci.puts
        assert (asked["commit"], asked["trigger"], asked["pull"]) == (first, "queue", None)
        assert stage.git(stage.repo.path, "diff", "main", asked["commit"]) == ""
