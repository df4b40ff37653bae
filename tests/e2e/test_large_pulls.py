"""Pull requests with a huge diff, a long timeline or too much text."""

import zlib
from functools import partial

import pytest
from sqlalchemy import select

from bot.demo.github.records import Comment, Review
from bot.github import timelines
from bot.model.records import Landing
from bot.service.pulls import landings, summary
from bot.store import tables
from bot.store.tables import announcements
from bot.store.tables import timelines as copies
from tests.support.stage import FILES, lines

BY_HAND = "review: {approvals: 1}\nland: {check: all-gates}"


async def bury(stage, number, count=350, text="Any news?", kind=Comment):
    """Add comments straight to the timeline, which is quicker than the API, and let the bot read them."""
    timeline, at = stage.repo.pulls[number].timeline, int(stage.clock())
    timeline += [kind(stage.github._world.new_id(), stage.outsider.account, text, at) for _ in range(count)]
    stage.repo.pulls[number].updated_at = at
    await stage.look_again("pull", number)
    await stage.wait()


def reads(stage, since):
    return sum(call.path == "/graphql" and call not in stage.writes(since) for call in stage.calls(since))


async def gate(stage, number):
    return (await stage.states(number))["all-gates"]


async def test_a_diff_that_github_gives_up_on_is_counted_with_git_and_needs_its_owner(stage):
    owners = {".github/CODEOWNERS": "/core/ @colleague\n"}
    await stage.set_up("review: {approvals: 1, code_owners: true}\nland: {via: merge}", FILES | owners)
    stage.github.faults.max_diff_files = 1
    number = await stage.open({"core/a.py": lines(60), "core/b.py": lines(60)})
    await stage.approve(number)
    assert "size:M" in await stage.labels(number)
    assert not await stage.merged(number)
    await stage.approve(number, stage.colleague)
    assert await stage.merged(number)


async def test_files_that_github_counts_but_refuses_to_list_are_listed_with_git(stage):
    await stage.set_up()
    stage.github.faults.fail("GET", "/files$", status=422, times=None)
    number = await stage.open({f"many/{index}.txt": "x\n" for index in range(101)})
    assert await stage.labels(number) == {"size:M"}


@pytest.mark.parametrize("webhooks", ["sent", "lost"])
async def test_each_change_to_a_long_timeline_is_seen_in_a_read_or_two(stage, webhooks):
    await stage.set_up(BY_HAND)
    repo, maintainer, number = stage.repo, stage.maintainer, await stage.open()
    remark = await maintainer.comment(repo, number, "Let me see.")
    review = await stage.approve(number)
    await bury(stage, number)
    await stage.stop()
    await stage.start()
    assert await gate(stage, number) == "success"
    if webhooks == "lost":
        stage.github.faults.drop_webhooks()

    async def after(act):
        before = len(stage.github.calls)
        await act
        await (stage.look_again("pull", number) if webhooks == "lost" else stage.settle())
        assert reads(stage, before) <= (2 if webhooks == "lost" else 1)
        await stage.wait()
        return await gate(stage, number)

    assert await after(stage.outsider.comment(repo, number, "And now?")) == "success"
    assert await after(maintainer.edit_comment(repo, remark, "/hold")) != "success"
    assert await after(maintainer.comment(repo, number, "/unhold")) == "success"
    assert await after(maintainer.delete_comment(repo, remark)) == "success"
    assert await after(stage.admin.dismiss(repo, number, review)) != "success"
    status = next(one for one in repo.pulls[number].comments if "pullwright:status" in one.body)
    # Else the bot would take the absence of a comment that it posted seconds ago for the API's lag.
    await stage.service.db.run(lambda db: db.execute(announcements.delete()))
    await after(stage.admin.delete_comment(repo, status.id))
    assert "Waiting" in await stage.status(number)


async def test_the_look_before_landing_finds_an_edit_of_which_nothing_else_tells(stage):
    await stage.set_up("review: {approvals: 1}\nland: {via: merge}")
    number = await stage.open()
    await stage.maintainer.review(stage.repo, number, "COMMENT", "Let me see.")
    await bury(stage, number, 110, kind=partial(Review, state="COMMENTED", commit=await stage.head(number)))
    buried = stage.repo.pulls[number].reviews[0]
    buried.body, buried.edited_at, buried.editor = "/hold", int(stage.clock()), buried.author
    await stage.approve(number, stage.colleague)
    assert not await stage.merged(number)
    assert "`hold`" in await stage.status(number)


async def test_after_a_withdrawn_landing_an_event_costs_one_read_again(stage):
    await stage.set_up("review: {approvals: 1}\nland: {via: merge}")
    number = await stage.open()
    head = await stage.head(number)
    await bury(stage, number, 40, kind=partial(Review, state="COMMENTED", commit=head))
    withdrawn = Landing(head, "main", "withdrawn", stage.service.now())
    await stage.service.db.run(landings.request, stage.repo.id, number, withdrawn)
    before = len(stage.github.calls)
    await stage.say(stage.outsider, number, "Any news?")
    assert reads(stage, before) == 1


async def test_talk_and_pasted_logs_are_not_stored(stage):
    await stage.set_up(BY_HAND)
    number = await stage.open()
    await bury(stage, number, 110, "a pasted log\n" * 100)
    await stage.say(stage.maintainer, number, "/hold\n\n" + "a pasted log\n" * 100)
    assert "`hold`" in await stage.status(number)
    for column in (tables.pulls.c.snapshot, copies.c.events):
        stored = zlib.decompress(await stage.service.db.run(lambda db, one=column: db.scalar(select(one))))
        assert b"/hold" in stored
        assert b"pasted" not in stored


@pytest.mark.parametrize(
    ("limit", "value", "words"),
    [("MAX_ENTRIES", 300, "300 timeline entries"), ("MAX_KEPT_CHARACTERS", 30_000, "30,000 characters")],
)
async def test_past_a_limit_it_is_refused_once_and_cheaply_until_it_is_back_under(
    stage, monkeypatch, limit, value, words
):
    monkeypatch.setattr(timelines, limit, value)
    await stage.set_up(BY_HAND)
    number = await stage.open()
    await stage.approve(number)
    await bury(stage, number, 350, "/elsewhere " + "x" * 100)
    assert words in await stage.status(number)
    assert await gate(stage, number) != "success"
    line, why = await stage.service.db.run(summary.find, stage.repo.id, number)
    assert (line.stage, why.gates) == ("author", ()) and words in line.reason

    before = len(stage.github.calls)
    assert await stage.say(stage.outsider, number, "Hello?") == ""
    assert len(stage.calls(before)) == 1
    await stage.look_again()
    assert len(stage.calls(before)) == 2

    timeline = stage.repo.pulls[number].timeline
    timeline[:] = [one for one in timeline if not getattr(one, "body", "").startswith("/elsewhere")]
    await stage.wait(3600)
    await stage.outsider.delete_comment(stage.repo, stage.last_comment)
    await stage.settle()
    assert words not in await stage.status(number)
    assert await gate(stage, number) == "success"
