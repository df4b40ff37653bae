"""Events that arrive at an awkward moment, and writes of which only some fail."""

from bot.service.landing import worker as landing_worker
from bot.service.reconcile import pull
from bot.service.webhooks import bursts
from tests.support.cla import CLA


async def test_a_check_that_ends_during_the_first_look_at_a_head_gets_a_look_of_its_own(stage, monkeypatch):
    await stage.set_up("land: {check: ready, checks: [outside]}")
    look, looks = pull.evaluate, []

    async def look_and_be_overtaken(*args, **how):
        looks.append(seen := await look(*args, **how))
        if len(looks) == 1:
            await stage.maintainer.set_status(stage.repo, seen.snapshot.pull.head, "outside", "failure")
            await stage.github.drain()
        return seen

    monkeypatch.setattr(pull, "evaluate", look_and_be_overtaken)
    await stage.open()
    assert [check.conclusion for check in looks[-1].snapshot.pull.checks if not check.ours] == ["failure"]


async def test_no_check_turns_green_until_one_that_no_longer_passes_has_been_withdrawn(stage):
    rules = "land: {check: ready}\nreview: {approvals: %d}\n"
    await stage.set_up(rules % 1)
    number = await stage.open(author=stage.colleague)
    await stage.approve(number)
    assert await stage.states(number) == {"ready": "success"}
    stage.github.faults.fail("POST", "/check-runs", times=None, body_contains='"ready"')
    await stage.set_rules(rules % 2 + "cla: {agreement: acme, exempt: [colleague]}", failing=True)
    assert await stage.states(number) == {"ready": "success"}
    stage.github.faults.clear()
    await stage.look_again("pull", number)
    assert await stage.states(number) == {"ready": "queued", CLA: "success"}


async def test_a_hold_stops_a_landing_although_a_burst_has_put_off_its_pass(stage, monkeypatch):
    await stage.set_up("land: {via: merge}\nreview: {approvals: 1}")
    number = await stage.open()
    look, final_looks = landing_worker.evaluate, []

    async def hold_and_look(*args, **how):
        monkeypatch.setattr(bursts.Bursts, "timing", lambda *_: bursts.Timing(600, postpones=True))
        await stage.colleague.comment(stage.repo, number, "/hold")
        await stage.github.drain()
        final_looks.append(await look(*args, **how))
        return final_looks[-1]

    monkeypatch.setattr(landing_worker, "evaluate", hold_and_look)
    await stage.approve(number)
    assert final_looks[0].snapshot.records.holds == ()
    assert not await stage.merged(number)
