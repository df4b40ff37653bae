"""Stops through the real server: in each kind of text, and between the decision to land and the write."""

import pytest

from bot.service.landing import worker as landing_worker
from bot.store import work_queue
from tests.support.mirror_scene import internal, scene
from tests.support.on_postgres import on_postgres
from tests.support.waiting import until

__all__ = ["scene"]

RULES = "land: {via: merge}\nreview: {approvals: 1}\n"


async def test_holds_in_the_description_in_an_edit_and_on_the_diff_each_stop_a_landing(stage):
    await stage.set_up(RULES)
    number, repo = await stage.open(body="Not yet:\n- the schema\n/hold"), stage.repo
    await stage.approve(number)
    assert "Held by `@outsider`" in await stage.status(number)

    await stage.say(stage.colleague, number, "Hm.")
    await stage.admin.edit_comment(repo, stage.last_comment, "Hm.\n**/hold**")
    await stage.maintainer.comment_on_diff(repo, number, "core/new.py", "/hold this line")
    await stage.settle()
    assert await stage.admin.reactions(repo, stage.last_comment) == ["+1"]
    assert "`@admin` and `@maintainer` (`this line`)" in await stage.status(number)

    await stage.wait()
    await stage.outsider.edit_pull(repo, number, body="Not yet:\n- the tables\n/hold")
    await stage.wait()
    await stage.say(stage.admin, number, "/unhold")
    assert await stage.merged(number)
    assert "had been merged" in await stage.say(stage.colleague, number, "/hold")


async def test_a_hold_that_an_edit_adds_to_a_comment_on_the_diff_takes_a_pass_back_at_once(stage):
    await stage.set_up("land: {via: none, check: ready}\nreview: {approvals: 1}\n")
    number = await stage.open()
    await stage.colleague.comment_on_diff(stage.repo, number, "core/new.py", "Hm.")
    await stage.approve(number)
    assert (await stage.states(number))["ready"] == "success"
    comment = stage.repo.pulls[number].reviews[0].comments[0]
    await stage.colleague.edit_comment_on_diff(stage.repo, comment.id, "Hm.\n/hold")
    await stage.settle()
    assert "Held by `@colleague`" in await stage.status(number)
    assert (await stage.states(number))["ready"] == "queued"


async def test_a_hold_on_the_diff_behind_many_newer_reviews_is_found_before_landing(stage):
    await stage.set_up(RULES)
    number = await stage.open()
    await stage.stop()
    await stage.colleague.comment_on_diff(stage.repo, number, "core/new.py", "/hold")
    for _ in range(30):
        await stage.outsider.comment_on_diff(stage.repo, number, "core/new.py", "Done.")
    await stage.start()
    await stage.approve(number)
    assert "Held by `@colleague`" in await stage.status(number)
    assert not await stage.merged(number)


def after_the_last_decision(monkeypatch, act):
    """Let something happen once, when the landing has been decided and nothing is written yet."""
    look, acts = landing_worker.evaluate, [act]

    async def look_and_act(*args, **how):
        seen = await look(*args, **how)
        if acts:
            await acts.pop()()
        return seen

    monkeypatch.setattr(landing_worker, "evaluate", look_and_act)


@pytest.mark.parametrize(
    ("via", "stop", "shown"),
    [
        ("mirror", "/hold", "Held by"),
        ("merge", "/hold", "Held by"),
        ("merge", "/lgtm cancel", "0 of 1"),
        ("merge", None, "changes requested"),
    ],
)
async def test_a_stop_that_is_stored_after_the_last_decision_keeps_the_write_back(
    stage, scene, monkeypatch, via, stop, shown
):
    await (scene() if via == "mirror" else stage.set_up(RULES))
    number = await stage.open()

    async def is_shown():
        return shown in await stage.status(number)

    async def act():
        # Its webhook is lost and a sweep finds it, so only the stored stop tells of it.
        stage.github.faults.drop_webhooks(times=1)
        if stop:
            await stage.maintainer.comment(stage.repo, number, stop)
        else:
            await stage.colleague.review(stage.repo, number, "REQUEST_CHANGES")
        await stage.service.db.run(work_queue.make_due, work_queue.Key("pull", stage.repo.id, number))
        stage.service.wake_workers()
        await until(is_shown, shown)

    after_the_last_decision(monkeypatch, act)
    await stage.approve(number)
    assert await is_shown()
    assert not await stage.merged(number)
    assert via == "merge" or "new.py" not in internal(stage, "ls-tree", "-r", "main")


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
async def test_no_character_in_anybodys_text_wedges_a_pull_request(stage, request, database):
    rules = RULES + "cla: {agreement: acme}\n"
    await (stage.set_up(rules) if database == "sqlite" else on_postgres(stage, request, rules))
    odd, domain = "a\0b\ud800c", "".join(f"{n**7:x}" for n in range(900))
    stage.colleague.account.email = f"me@{domain}"
    message = f"Change things\n\nCo-authored-by: {'n' * 70_000} <me@{domain}>"
    number = await stage.open(title=odd, body=f"/hold {odd}", message=message)
    assert "there is no label" in await stage.say(stage.maintainer, number, f"/hold {odd}\n/label {odd}")
    assert (await stage.status(number)).count("`a\ufffdb\ufffdc`") == 2
