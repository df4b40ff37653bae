import aiohttp
import pytest

from bot.demo.github.records import Comment
from bot.github import client
from bot.github.app import App
from bot.github.errors import TimedOut, Unavailable
from bot.github.reader import Reader
from tests.support.direct_pushes import DirectGitHub
from tests.support.schemas import assert_conforms


class Scene:
    """A private repository with one labelled pull request that has a comment and a check."""

    async def open(self, github, session):
        github.add_org("acme")
        self.github, self.faults, self.author = github, github.faults, github.add_user("author")
        self.repo = await github.add_repo("acme/library", {"a": "a"}, True)
        github.set_role(self.repo, self.author, "write")
        self.app = github.add_app("pullwright")
        self.installation = github.install(self.app, "acme")
        self.head = await self.author.push(self.repo, "change", {"b": "b\n", "c": "c\n"})
        self.number = await self.author.open_pull(self.repo, self.repo, "change", "Change")
        await self.author.comment(self.repo, self.number, "/hold")
        await self.author.label(self.repo, self.number, "hold")
        self.ci = github.as_app(github.add_app("ci"), "acme")
        await self.ci.set_check(self.repo, self.head, "lint")
        app = App(session, github.api_url, str(self.app.id), self.app.private_key, 70)
        self.reader = Reader(app.client(self.installation.id), "acme/library", self.app.id)
        return self

    async def pull(self):
        return (await self.reader.pull(self.number))[1]


@pytest.fixture
async def it(tmp_path):
    async with DirectGitHub(tmp_path) as github, aiohttp.ClientSession() as session:
        yield await Scene().open(github, session)
        assert_conforms(github)


async def test_a_lost_entry_of_any_list_is_unknown_and_never_absent(it):
    whole = await it.pull()
    for error in (None, "NOT_FOUND"):
        for field in ("timelineItems", "labels", "contexts"):
            it.faults.lose_node(field, error)
            with pytest.raises(Unavailable):
                await it.pull()
        it.faults.lose_node("pullRequests", error)
        with pytest.raises(Unavailable):
            await it.reader.open_pulls()
        it.faults.lose_node("commits", error)
        assert (await it.pull()).commits is None
        # REST lists the files too.
        lost = it.faults.lose_node("files", error)
        assert (await it.pull(), lost.hits) == (whole, 1)


async def test_a_diff_that_github_gave_up_on_is_unknown_and_not_empty(it):
    it.faults.max_diff_files = 1
    assert (await it.pull()).files is None


async def test_a_hidden_app_is_never_ours_and_ours_is_found_even_when_hidden(it):
    for app in (it.github.as_app(it.app, "acme"), it.ci):
        check = {"name": "gate", "head_sha": it.head, "external_id": f"{it.number}:abc"}
        await app.request("POST", "/repos/acme/library/check-runs", check)
    it.faults.hidden_apps = {"ci", "pullwright"}
    found = [(check.name, check.app, check.ours) for check in (await it.pull()).checks]
    assert found == [("lint", "", False), ("gate", "", True), ("gate", "", False)]


async def test_without_optional_permissions_a_team_is_left_out_and_workflow_runs_stay_apart(it):
    it.github.add_team("acme/core", [it.author])
    await it.author.request_review(it.repo, it.number, "acme/core")
    for workflow, conclusion in (("a.yml", "failure"), ("a.yml", "success"), ("b.yml", "skipped")):
        actions = await it.github.start_workflow(it.repo, it.head, workflow)
        await actions.set_check(it.repo, it.head, "title", conclusion)

    async def read():
        pull = await it.pull()
        return pull.reviewers, [check.conclusion for check in pull.checks if check.name == "title"]

    assert await read() == (("acme/core",), ["success", "skipped"])
    it.installation.permissions = {
        name: level for name, level in it.app.permissions.items() if name not in ("members", "actions")
    }
    it.faults.expire_tokens()
    assert await read() == ((), ["failure", "success", "skipped"])


async def test_a_query_that_times_out_is_repeated_with_smaller_pages(it):
    timeline, at = it.repo.pulls[it.number].timeline, it.repo.pulls[it.number].updated_at
    timeline += [Comment(10**8 + index, it.author.account, "More", at) for index in range(40)]
    for index in range(7):
        await it.ci.set_check(it.repo, it.head, f"job {index}")
    whole = await it.pull()
    assert (len(whole.timeline), len(whole.checks)) == (42, 8)
    it.faults.max_page_size = 5
    assert await it.pull() == whole
    assert list((await it.reader.open_pulls())[1]) == [it.number]
    it.faults.max_page_size = 4
    with pytest.raises(TimedOut):
        await it.pull()


async def test_a_reply_that_is_too_long_is_asked_for_again_in_parts(it, monkeypatch):
    await it.author.comment_on_diff(it.repo, it.number, "b", *["log\n" * 500] * 40)
    monkeypatch.setattr(client, "MAX_QUERY_REPLY_BYTES", 90_000)
    repo, pull = await it.reader.pull(it.number)
    assert (len(pull.review_comments), pull.more_review_comments) == (25, True)
    assert len(await it.reader.review_comments(repo, pull)) == 40


async def test_a_file_of_a_commit_that_github_does_not_show_is_unknown_and_not_absent(it):
    there, absent = f"{it.head}:b", f"{it.head}:CODEOWNERS"
    assert await it.reader.blobs([there, absent]) == {there: b"b\n", absent: None}
    with pytest.raises(Unavailable):
        await it.reader.blobs([f"{'1' * 40}:CODEOWNERS"])
