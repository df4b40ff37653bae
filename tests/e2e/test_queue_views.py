"""The status comment, `/why`, `queue list` and the dashboard tell the same story of a merge queue."""

import json

from tests.e2e.test_merge_queue import CLASH, open_each, queue_runs, queue_together
from tests.support.browser import fetch, start_with_sign_in, text_of, visiting
from tests.support.controls import invoke
from tests.support.jobs import Latch, rules
from tests.support.waiting import until

PAGE = "/repos/acme/library/merge-queue"


def two_steps(run):
    jobs = {"tests": {"accelerator": "v6e-8", "probe": False, "run": run, "triggers": ["queue"]}}
    return rules(jobs, land={"via": "squash", "queue": {"parallel": 1}}, review={"approvals": 1})


def listed(stage, *options, status=0):
    return invoke(stage.environment, "queue", "list", *options, status=status)


async def page(stage, path, person=None):
    async with visiting(stage, person) as client:
        return text_of((await fetch(client, stage.url + path)).page)


async def is_running(stage):
    return (await queue_runs(stage))[0].state == "running"


async def test_every_view_gives_the_place_and_then_the_split_and_who_was_put_out(stage):
    latch = Latch(stage)
    pool = {"runner": "local", "accelerators": ["v6e"], "repos": ["acme/*"], "sandbox": False, "chips": 8}
    await stage.set_up(two_steps(f"{latch.script}\n{CLASH}"), server={"pools": {"here": pool}})
    left, right = await open_each(stage, "left", "right")
    await queue_together(stage, [left, right], runs=False)
    await stage.say(stage.colleague, right, "/why", runs=False)
    place = f"place 2 of 2, behind `#{left}`, being tested"
    assert place in await stage.status(right) and PAGE in await stage.status(right)
    assert f"Now: {place}" in (await stage.replies(right))[0]
    assert f"#{right}: {place.replace('`', '')}" in listed(stage).output
    assert "Being tested: 2" in await page(stage, "/merge-queues")
    (queue,) = json.loads(listed(stage, "--repo", "ACME/library", "--json").output)
    assert [one["ahead"] for one in queue["members"]] == [[], [left]]
    assert [one["pulls"] for one in queue["candidates"]] == [[left, right]]
    assert "did you mean" in listed(stage, "--repo", "acme/librar", status=2).output

    await until(lambda: is_running(stage))
    stage.clock.ahead += 900
    latch.open()
    await stage.settle()
    drawn = await page(stage, PAGE)
    assert f"#{left} #{right} Batch Failed" in drawn and f"#{left} Split Passed" in drawn
    assert f"#{right} Repeat Failed" in drawn and "Landed in 7 days 1 Chip-hours in 7 days 2 " in drawn
    assert "2 chip-hours in all, 0 of them on its parts" in drawn
    assert f"#{right} was removed: tests fails" in listed(stage).output
    assert "place" not in await stage.status(right)


async def test_a_queue_in_shadow_is_for_members(stage):
    modes = {"modes": {"acme/*": {"mode": "live", "features": {"landing": "shadow"}}}}
    await start_with_sign_in(stage, two_steps("true"), server=modes)
    (number,) = await open_each(stage, "a")
    await stage.approve(number)
    await stage.say(stage.colleague, number, "/why")
    assert "shadow" not in (await stage.replies(number))[0]
    assert "only what the queue would do" in listed(stage).output
    assert f"#{number} Batch Would test" in await page(stage, PAGE, stage.maintainer)
    for path in (PAGE, "/merge-queues"):
        assert "No merge queue yet" in await page(stage, path)

    stage.repo.private = True
    await stage.say(stage.colleague, number, "/why")
    assert "would do. In the merge queue for `main`: place 1 of 1" in (await stage.replies(number))[1]
