"""GitHub's API lags behind its webhooks, and its tokens take a moment to work."""

from structlog.testing import capture_logs

from bot.service.landing import worker as landing_worker
from tests.support.stage import BOT
from tests.support.waiting import until

LANDS = "review: {approvals: 1}\nland: {via: merge, check: ready}\n"


def lacked(logs, kind):
    return any(kind in entry.get("kinds", ()) for entry in logs)


async def test_a_pull_request_goes_from_opened_to_merged_under_lag_and_nothing_is_doubled(stage):
    await stage.set_up(LANDS)
    faults, since = stage.github.faults, len(stage.github.calls)
    faults.expire_tokens()
    faults.read_lag, faults.token_lag = 0.4, 0.2
    number = await stage.open(settle=False)
    await until(lambda: stage.status(number), "the status")
    await stage.colleague.comment(stage.repo, number, "/why")
    await stage.wait()
    await stage.approve(number)
    assert await stage.merged(number)
    assert "Landed" in await stage.status(number)
    posts = [
        call.path.rpartition("/")[2]
        for call in stage.writes(since)
        if (call.method, call.status) == ("POST", 201)
    ]
    assert (posts.count("comments"), posts.count("check-runs")) == (2, 1)


async def test_a_hold_that_the_api_does_not_show_yet_stops_the_merge(stage, monkeypatch):
    await stage.set_up(LANDS)
    number, faults, look = await stage.open(), stage.github.faults, landing_worker.evaluate

    async def hold_unseen_and_look(*args, **more):
        monkeypatch.setattr(landing_worker, "evaluate", look)
        faults.read_lag = 3600
        await stage.colleague.comment(stage.repo, number, "/hold")
        await stage.github.drain()
        return await look(*args, **more)

    monkeypatch.setattr(landing_worker, "evaluate", hold_unseen_and_look)
    with capture_logs() as logs:
        await stage.maintainer.review(stage.repo, number)
        await until(lambda: sum(lacked([entry], "entry") for entry in logs) >= 3, "repeated looks")
    faults.read_lag = 0
    await until(lambda: stage.repo.pulls[number].comments[-1].reactions, "the hold to be taken")
    await stage.settle()
    assert not [call for call in stage.calls() if call.path.endswith("/merge")]
    assert await stage.states(number) == {"ready": "queued"}


async def test_no_check_turns_green_while_an_announced_change_is_unseen(stage):
    await stage.set_up("review: {approvals: 1}\nland: {check: ready}")
    number, faults = await stage.open(), stage.github.faults
    faults.hold_webhooks()
    await stage.maintainer.review(stage.repo, number)
    faults.read_lag = 3600
    await stage.colleague.review(stage.repo, number, "REQUEST_CHANGES", "No")
    faults.release_webhooks(reverse=True)
    await until(
        lambda: any(one.author.login == BOT and one.edited_at for one in stage.repo.pulls[number].comments)
    )
    faults.read_lag = 0
    await stage.look_again("pull", number)
    assert not [call for call in stage.writes() if (call.request or {}).get("conclusion") == "success"]


async def test_a_change_of_rules_is_noticed_although_the_first_look_after_its_push_lacks_it(stage):
    await stage.set_up("")
    number = await stage.open()
    stage.github.faults.read_lag = 0.4
    await stage.set_rules("land: {check: ready}")
    assert "ready" in await stage.states(number)


async def test_new_permissions_take_effect_at_once(stage):
    await stage.set_up("")
    since = len(stage.github.calls)
    stage.github.accept_permissions(stage.installation, {"administration": "read"})
    await stage.settle()
    assert sum(call.path.endswith("/access_tokens") for call in stage.calls(since)) == 1
