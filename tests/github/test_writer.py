import aiohttp
import pytest

from bot.github.errors import Refused, Unavailable
from bot.github.issues import IssuesApi
from bot.github.merging import NeedsRebase, Overtaken, Stacked, TooEarly
from bot.github.people import NamesRefused
from bot.github.pulls import PullsApi
from bot.github.replies import Reply
from bot.github.writer import Writer
from bot.model.plan import Check, Label
from bot.model.records import OutboxItem
from bot.model.writes import AddLabels, PutCheck, PutComment
from tests.github.test_client import Connected
from tests.support.direct_pushes import DirectGitHub


@pytest.fixture
async def it(tmp_path):
    """A pull request by `author`, in a repository to which `keeper` can write and `leaver` cannot."""
    async with DirectGitHub(tmp_path) as github, aiohttp.ClientSession() as session:
        it = await Connected().open(github, session, writes_a_minute=10_000)
        it.author, it.keeper, _ = map(github.add_user, ("author", "keeper", "leaver"))
        for person in (it.author, it.keeper):
            github.set_role(it.repo, person, "write")
        github.add_team("acme/core")
        it.head = await it.author.push(it.repo, "topic", {"a": "b"})
        it.pull = it.repo.pulls[await it.author.open_pull(it.repo, it.repo, "topic", "Change a")]
        it.seen_repo, seen_pull = await it.reader.pull(1)
        it.writer = Writer(it.client, it.seen_repo, seen_pull)
        yield it


async def refused_names(writer, write):
    with pytest.raises(NamesRefused) as raised:
        await writer.write(write)
    return raised.value.reasons


async def test_a_name_that_github_refuses_does_not_void_the_others(it):
    names = ("leaver", "author", "keeper", "acme/gone", "acme/core", "elsewhere/core")
    refused = await refused_names(it.writer, OutboxItem("1", "cc", names=names))
    assert set(refused) == {"leaver", "author", "acme/gone", "elsewhere/core"}
    assert "author" in refused["author"] and "collaborators" in refused["leaver"]
    assert [getattr(one, "login", None) or one.slug for one in it.pull.requested] == ["keeper", "core"]

    assert set(await refused_names(it.writer, OutboxItem("2", "assign", names=("leaver", "keeper")))) == {
        "leaver"
    }
    assert [one.login for one in it.pull.assignees] == ["keeper"]


async def test_a_label_that_the_app_may_not_create_does_not_keep_an_existing_one_off(it):
    await it.keeper.request("POST", "/repos/acme/library/labels", {"name": "old"})
    it.installation.permissions["issues"] = "read"
    it.github.faults.expire_tokens()
    refused = await refused_names(it.writer, AddLabels((Label("new", True, ""), Label("old", True, ""))))
    assert list(refused) == ["new"] and "Issues: write" in refused["new"]
    assert [label.name for label in it.pull.labels] == ["old"]


@pytest.mark.parametrize(
    "reply",
    [
        Reply(200, {"content-type": "text/html"}, b"<html>Down for maintenance</html>"),
        Reply(200, {"content-type": "application/json"}, b'{"message": "ok"}'),
        Reply(200, {}, b""),
    ],
    ids=["page", "other JSON", "empty"],
)
async def test_no_write_counts_as_done_on_a_reply_that_does_not_show_it(it, reply, monkeypatch):
    async def answer_in_githubs_place(*_):
        return reply

    monkeypatch.setattr(it.client, "_send", answer_in_githubs_place)
    check, desk = Check("ready", "completed", "failure", "No", "No"), PullsApi(it.client, it.seen_repo, "bot")
    writes = [
        PutComment("Hello"),
        PutComment("Hello", 5),
        PutCheck(check, it.head, "1:x", None, False),
        PutCheck(check, it.head, "1:x", 5, True),
        AddLabels((Label("a", True, ""),)),
        OutboxItem("1", "react", "IC_1", ("EYES",)),
        *(OutboxItem("1", kind, names=("keeper",)) for kind in ("assign", "unassign", "cc", "uncc", "close")),
    ]
    calls = [lambda write=write: it.writer.write(write) for write in writes] + [
        lambda: desk.open("topic", "main", "Title", ""),
        lambda: desk.describe(1, "Title", ""),
        lambda: desk.close(1),
        lambda: it.writer.merge("merge", it.head),
        lambda: IssuesApi(it.client, "acme/library", 1, "bot").comment("Hello"),
    ]
    for call in calls:
        with pytest.raises(Unavailable):
            await call()


async def test_a_merge_counts_by_githubs_state_if_its_reply_says_nothing(it):
    it.github.faults.fail("PUT", "/merge$", 200, after_effect=True)
    await it.writer.merge("merge", it.head)
    assert it.pull.merge_commit


async def test_a_merge_that_is_too_early_is_told_from_one_that_cannot_be_made(it):
    async def refusal():
        with pytest.raises(Refused) as raised:
            await it.writer.merge("merge", it.head)
        return type(raised.value), getattr(raised.value, "merge_state", None)

    faults = it.github.faults
    for message, kind in [
        ('Repository rule violations found\n\nRequired status check "merge queue" is queued.\n\n', TooEarly),
        ("All comments must be resolved.", TooEarly),
        ("Missing successful active staging deployment.", TooEarly),
        ("Merge already in progress", TooEarly),
        ("Base branch was modified. Review and try the merge again.", Overtaken),
        ("Squash merges are not allowed on this repository.", Refused),
        ("Repository rule violations found\n\nChanges must be made through the merge queue\n\n", Refused),
        ("This branch can't be rebased", NeedsRebase),
    ]:
        faults.fail("PUT", "/merge$", 405, message=message)
        assert (await refusal())[0] is kind, message
    faults.mergeable_lag = 3600
    assert await refusal() == (TooEarly, "unknown")
    faults.clear()
    for rule in ({"required_checks": ["build"]}, {"required_approvals": 1}):
        it.github.protect(it.repo, "main", **rule)
        assert await refusal() == (TooEarly, "blocked")
    await it.keeper.push(it.repo, "main", {"a": "conflict"})
    assert await refusal() == (NeedsRebase, None)
    it.github.stack(it.repo, [1])
    assert await refusal() == (Stacked, None)
