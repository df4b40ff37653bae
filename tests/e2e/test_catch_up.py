"""Deliveries that never arrived."""

from dataclasses import replace
from datetime import timedelta

import pytest

from bot.model.deliveries import Mark
from bot.model.restores import Restore
from bot.service.pulls import store as pull_store
from bot.service.runs import recovery
from bot.store import deliveries
from bot.store.work_queue import Key
from tests.support.handlers import handle
from tests.support.jobs import rules
from tests.support.on_postgres import on_postgres


async def a_round(stage):
    """Gives the waits between its passes."""
    await stage.github.drain()
    waits = [await handle(stage.service, Key("catch_up"))]
    while (await stage.service.db.run(deliveries.catch_up_mark)).cursor:
        waits.append(await handle(stage.service, Key("catch_up")))
    await stage.settle()
    return waits


def fetches(stage, since):
    return [call for call in stage.calls(since) if call.path.startswith("/app/hook/deliveries/")]


async def test_a_rerun_and_a_merge_group_from_downtime_count_once_and_not_again_after_a_restore(
    stage, request
):
    await on_postgres(stage, request, rules({"test": {"run": "true"}}))
    github, number = stage.github, await stage.open(author=stage.colleague)
    check = (await stage.checks(number))["test"]["id"]
    await stage.stop()
    await stage.maintainer.rerun_check(stage.repo, check)
    queued = await github.enqueue(stage.repo, number)
    await github.drain()
    [press] = [one for one in github.deliveries if one.action == "rerequested"]
    github.redeliver(press)
    await github.drain()
    assert press.status == 0

    stage.clock.ahead += 2 * 24 * 3600
    await stage.start()
    commits = sorted(run.request.commit for run in await stage.runs(number))
    assert commits == sorted([*[await stage.head(number)] * 2, queued])
    assert await stage.states(number, queued) == {"test": "success"}
    assert not any("status" in call.query for call in stage.calls())
    before = len(github.calls)
    await a_round(stage)
    assert [call.path for call in stage.calls(before)] == ["/app/hook/deliveries"]

    github.faults.drop_webhooks("check_run", "rerequested")
    await stage.maintainer.rerun_check(stage.repo, check)
    now = stage.service.now()
    await stage.service.db.run(recovery.mark, Restore(now - timedelta(minutes=1), now))
    await a_round(stage)
    assert fetches(stage, before) == []


@pytest.mark.parametrize("status", [502, 403])
async def test_a_head_is_seen_when_it_is_caught_up_and_a_delivery_that_cannot_be_read_is_tried_again(
    stage, status
):
    await stage.set_up()
    github, db = stage.github, stage.service.db
    github.faults.drop_webhooks("pull_request", "opened")
    first, second = await stage.open(), await stage.open()
    # Several in a row, and all older than the one that can be read.
    lost = next(one for one in github.deliveries if one.action == "opened")
    at = github.deliveries.index(lost)
    github.deliveries[at:at] = [replace(lost, guid=f"unread-{n}") for n in range(3)]
    stage.clock.ahead += 3600
    began = stage.service.now()
    github.faults.fail("GET", r"/deliveries/\d", status=status, times=4)
    await a_round(stage)
    assert (await stage.labels(first), await stage.labels(second)) == (set(), {"size:S"})
    stage.clock.ahead += 3600
    await a_round(stage)
    assert await stage.labels(first) == {"size:S"}
    for number in (first, second):
        assert (await db.run(pull_store.find, stage.repo.id, number)).head_seen_at >= began


async def test_a_long_outage_is_read_a_page_at_a_time_and_swept_and_nothing_before_the_floor_counts(stage):
    await stage.set_up()
    github, number = stage.github, await stage.open()
    github.faults.drop_webhooks("issue_comment", times=1)
    await stage.outsider.comment(stage.repo, number, "Thanks")
    lost = github.deliveries[-1]
    # As if the database were made only now.
    await stage.wait(30)
    floor = stage.service.now().replace(microsecond=0)
    await stage.service.db.run(deliveries.set_catch_up_mark, Mark(floor, floor))
    before = len(github.calls)
    await a_round(stage)
    assert fetches(stage, before) == []

    github.faults.drop_webhooks("issue_comment", times=1)
    await stage.maintainer.comment(stage.repo, number, "/hold")
    last = github.deliveries[-1]
    github.deliveries.extend(replace(last, id=last.id + 10**6 + n, guid=f"lost-{n}") for n in range(120))
    assert await a_round(stage) == [1, 300]
    assert fetches(stage, before) == []
    assert await stage.service.db.run(deliveries.stored, [lost.guid]) == set()
    assert await stage.admin.reactions(stage.repo, last.payload["comment"]["id"]) == ["+1"]
