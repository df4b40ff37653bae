"""Landing through GitHub's own merge queue."""

import pytest

from tests.e2e.test_merge_queue import CLASH, audited, open_each
from tests.e2e.test_shadow import restart
from tests.support.controls import operate
from tests.support.jobs import Latch, rules


async def set_up(stage, run, land):
    await stage.set_up(
        rules({"tests": {"run": run, "triggers": ["queue"]}}, land=land, review={"approvals": 1})
    )
    stage.github.add_ruleset(stage.repo, "queue", "main", ["merge_queue"])
    stage.github.protect(stage.repo, "main", ["tests"])


def group(stage, number):
    return stage.repo.refs.get(stage.repo.pulls[number].queue_ref)


async def test_each_group_is_tested_itself_so_that_a_clash_is_kept_out(stage):
    await set_up(stage, CLASH, {"via": "squash", "check": "ready"})
    left, right = await open_each(stage, "left", "right")
    for number in (left, right):
        await stage.approve(number)
    assert "In GitHub's merge queue" in await stage.status(right)
    assert await stage.states(left, group(stage, left)) == {"tests": "success", "ready": "success"}
    assert await stage.states(right, group(stage, right)) == {"tests": "failure", "ready": "failure"}
    assert [await stage.github.finish_front_of_queue(stage.repo) for _ in range(2)] == [True, False]
    await stage.wait(31)
    await stage.look_again("pull", right)
    assert f"Landed as `{stage.repo.tip('main')[:7]}`" in await stage.status(left)
    assert "has left GitHub's merge queue" in await stage.status(right) and not group(stage, right)


async def test_a_pause_and_a_hold_take_it_out_and_cancel_the_groups_run(stage):
    await set_up(stage, Latch(stage).script, {"via": "merge"})
    (number,) = await open_each(stage, "a")
    await stage.approve(number, runs=False)
    assert group(stage, number)
    operate(stage, "pause", "landing", "--all", "--reason", "a look")
    await stage.look_again("land")
    assert not group(stage, number)
    await stage.wait(1)
    operate(stage, "resume", "landing", "--all")
    await stage.look_again("land", runs=False)
    assert group(stage, number)
    operate(stage, "pause", "repo", "--all", "--reason", "the stop button")
    await stage.look_again("land", runs=False)
    assert not group(stage, number)
    await stage.wait(1, runs=False)
    operate(stage, "resume", "repo", "--all")
    await stage.look_again("land", runs=False)
    assert group(stage, number)
    await stage.say(stage.maintainer, number, "/hold")
    assert not group(stage, number)
    assert [run.cancelled for run in await stage.runs(number)] == [
        "GitHub's merge queue no longer needs this run"
    ] * 3


@pytest.mark.parametrize("mode", ["shadow", "off"])
async def test_leaving_live_mode_takes_out_what_the_bot_added_once(stage, mode):
    await set_up(stage, "true", {"via": "merge"})
    (number,) = await open_each(stage, "a")
    await stage.approve(number)
    assert group(stage, number)
    await restart(stage, mode)
    await stage.settle()
    assert not group(stage, number)
    assert ["no longer live" in entry.detail for entry in await audited(stage, "dequeue")] == [True]
    since = len(stage.github.calls)
    await stage.look_again("land")
    assert stage.writes(since) == []


async def test_nothing_joins_a_queue_that_would_not_wait_for_its_jobs(stage):
    await set_up(stage, "true", {"via": "squash"})
    stage.github.protect(stage.repo, "main", [])
    (number,) = await open_each(stage, "a")
    await stage.approve(number)
    assert "without waiting for tests" in await stage.status(number) and not group(stage, number)
