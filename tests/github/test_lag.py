"""Each kind of change, from its webhook to a look that lacks it and one that shows it."""

import json
from dataclasses import replace

from bot.github.webhooks import read_delivery
from bot.github.writer import Writer
from bot.model.announcements import StoredAnnouncement
from bot.model.plan import Check
from bot.model.writes import DeleteComment, PutCheck, PutComment
from bot.policy import lag
from tests.github.test_writer import it  # noqa: F401
from tests.policy.cases import START, snapshot_of


async def snapshot(it):  # noqa: F811
    repo, pull = await it.reader.pull(1)
    return replace(snapshot_of(), repo=repo, pull=pull)


async def lag_of(it, told):  # noqa: F811
    seen = await snapshot(it)
    return lag.of_snapshot(
        seen, [StoredAnnouncement(one, 0) for one in told if one.about in lag.concerns(seen)]
    )


def announced(deliveries):
    bodies = (
        (one.event, json.dumps(one.payload).encode()) for one in deliveries if one.app.slug == "pullwright"
    )
    return [one for event, body in bodies for one in read_delivery("id", event, body, False, START).announced]


async def test_a_look_that_lacks_an_announced_change_is_told_from_one_that_shows_it(it):  # noqa: F811
    repo, pull, keeper, author = it.repo, it.pull, it.keeper, it.author
    ci = it.github.as_app(it.github.add_app("ci"), "acme")

    def last_run():
        return f"/repos/acme/library/check-runs/{repo.suites[pull.change.head][-1].runs[-1].id}"

    acts = {
        "comment": lambda: keeper.comment(repo, 1, "Hello"),
        "edit": lambda: keeper.edit_comment(repo, pull.comments[0].id, "/hold"),
        "second edit": lambda: keeper.edit_comment(repo, pull.comments[0].id, "/hold on"),
        "deletion": lambda: keeper.delete_comment(repo, pull.comments[0].id),
        "request": lambda: author.request_review(repo, 1, keeper),
        "review": lambda: keeper.review(repo, 1),
        "dismissal": lambda: keeper.dismiss(repo, 1, pull.reviews[0].id),
        "label": lambda: keeper.label(repo, 1, "hold"),
        "unlabel": lambda: keeper.unlabel(repo, 1, "hold"),
        "label again": lambda: keeper.label(repo, 1, "hold"),
        "head": lambda: author.push(repo, "topic", {"a": "c"}),
        "title": lambda: author.edit_pull(repo, 1, title="Other"),
        "description": lambda: author.edit_pull(repo, 1, body="/hold\r\n"),
        "draft": lambda: author.mark_draft(repo, 1),
        "ready": lambda: author.mark_ready(repo, 1),
        "check": lambda: ci.set_check(repo, pull.change.head, "build"),
        "re-run": lambda: ci.set_check(repo, pull.change.head, "build", None),
        "end of a check": lambda: ci.request("PATCH", last_run(), {"conclusion": "success"}),
        "new conclusion": lambda: ci.request("PATCH", last_run(), {"conclusion": "failure"}),
        "status": lambda: keeper.set_status(repo, pull.change.head, "Lint", "success"),
        "new status": lambda: keeper.set_status(repo, pull.change.head, "Lint", "pending"),
        "base's tip": lambda: keeper.push(repo, "main", {"b": "b"}),
        "close": lambda: author.edit_pull(repo, 1, state="closed"),
        "reopen": lambda: author.edit_pull(repo, 1, state="open"),
    }
    for name, act in acts.items():
        it.github.faults.read_lag = 3600
        await act()
        told = announced(it.github.deliveries)
        found = await lag_of(it, told)
        assert found and found.makes_read_useless == (name == "head"), name
        it.github.faults.read_lag = 0
        assert not await lag_of(it, told), name


async def test_a_look_that_lacks_one_of_the_bots_own_writes_is_not_acted_on(it):  # noqa: F811
    check, told = Check("ready", "queued", None, "Waiting", "Waiting"), []
    writes = [
        lambda _: PutComment("One"),
        lambda pull: PutComment("Two", pull.timeline[-1].comment_id),
        lambda pull: PutComment("One", pull.timeline[-1].comment_id),
        lambda pull: DeleteComment(pull.timeline[-1].comment_id),
        lambda _: PutCheck(check, it.head, "1:a", None, False),
        lambda pull: PutCheck(check, it.head, "1:b", pull.checks[0].id, False),
    ]
    for write in writes:
        seen = await snapshot(it)
        writer = Writer(it.client, seen.repo, seen.pull)
        it.github.faults.read_lag = 3600
        await writer.write(write(seen.pull))
        told += writer.announced
        assert (await lag_of(it, told)).makes_read_useless, told[-1]
        it.github.faults.read_lag = 0
        assert not await lag_of(it, told), told[-1]
