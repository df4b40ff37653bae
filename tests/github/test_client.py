import asyncio
import time

import aiohttp
import pytest

from bot.demo.github import LocalGitHub
from bot.github import missed
from bot.github.app import App
from bot.github.client import graphql_url
from bot.github.errors import Deferred, GitHubError, Gone, RateLimited, Refused, Unavailable
from bot.github.etags import KeptReplies
from bot.github.guards import before_writes
from bot.github.limits import can_wait
from bot.github.queries import REACT
from bot.github.reader import Reader
from bot.github.replies import Reply
from bot.github.workflows import Workflows
from bot.model.people import Account, Role

LABELS = "repos/acme/library/labels"


class Connected:
    async def open(self, github, session, writes_a_minute=70):
        github.add_org("acme")
        self.github, self.repo = github, await github.add_repo("acme/library", {"a": "a"})
        registered = github.add_app("pullwright")
        self.installation = github.install(registered, "acme")
        self.app = App(session, github.api_url, str(registered.id), registered.private_key, writes_a_minute)
        self.client = self.app.client(self.installation.id)
        self.reader = Reader(self.client, "acme/library", registered.id)
        return self

    def mints(self):
        return sum(call.path.endswith("/access_tokens") for call in self.github.calls)


@pytest.fixture
async def it(tmp_path):
    async with LocalGitHub(tmp_path) as github, aiohttp.ClientSession() as session:
        yield await Connected().open(github, session, writes_a_minute=3)


@pytest.mark.parametrize(
    ("api", "graphql"),
    [
        ("https://api.github.com", "https://api.github.com/graphql"),
        ("https://git.example/api/v3", "https://git.example/api/graphql"),
        ("https://api.acme.ghe.com", "https://api.acme.ghe.com/graphql"),
    ],
)
def test_graphql_is_found_beside_each_kind_of_api_address(api, graphql):
    assert graphql_url(api) == graphql


async def test_a_token_is_minted_once_and_again_when_github_drops_it(it):
    await it.reader.repo()
    await it.client.getitem(LABELS)
    assert it.mints() == 1
    it.github.faults.expire_tokens()
    await it.reader.repo()
    assert it.mints() == 2


async def test_unchanged_pages_are_answered_from_the_etag_cache_whatever_a_caller_did_to_them(it):
    async def names():
        return [label.pop("name") async for label in it.client.getiter(f"{LABELS}?per_page=1")]

    for name in "ab":
        await it.client.post(LABELS, data={"name": name})
    assert await names() == await names() == ["a", "b"]
    assert [call.status for call in it.github.calls[-4:]] == [200, 200, 304, 304]

    it.github.add_org("other")
    other = it.github.install(it.github.apps[0], "other")
    await it.app.client(other.id).getitem(f"{LABELS}?per_page=1")
    assert "if-none-match" not in it.github.calls[-1].headers


def test_kept_replies_are_bounded_by_their_bytes_and_a_large_one_is_not_kept():
    kept = KeptReplies(1_000_000)
    for key in range(50):
        kept.keep(key, Reply(200, {"etag": "x"}, bytes(90_000)))
    kept.keep(49, Reply(200, {"etag": "y"}, bytes(500_000)))
    assert [key for key in range(50) if kept.find(key)] == list(range(40, 49))


async def test_a_list_of_repositories_that_shifts_between_its_pages_is_not_believed(it, monkeypatch):
    monkeypatch.setattr("bot.github.visibility.PER_CALL", 1)
    others = [await it.github.add_repo(f"acme/{name}") for name in "bc"]
    assert list(await it.app.repositories(it.installation.id)) == [one.id for one in (it.repo, *others)]
    getitem = it.client.getitem

    async def delete_after_the_first_page(url):
        page = await getitem(url)
        if not it.repo.deleted:
            it.github.delete_repo(it.repo)
        return page

    it.client.getitem = delete_after_the_first_page
    with pytest.raises(Unavailable, match="changed while"):
        await it.app.repositories(it.installation.id)


async def test_an_installation_is_not_missed_when_another_is_removed_between_pages(it, monkeypatch):
    monkeypatch.setattr("bot.github.app.INSTALLATIONS_A_PAGE", 1)
    for name in "bc":
        it.github.add_org(name)
    others = [it.github.install(it.github.apps[0], name).id for name in "bc"]
    getiter, doomed = it.app._as_app.getiter, [it.installation]

    async def remove_after_the_first_page(*args, **more):
        async for one in getiter(*args, **more):
            yield one
            if doomed:
                it.github.uninstall(doomed.pop())

    it.app._as_app.getiter = remove_after_the_first_page
    assert set(others) <= set(await it.app.installations())


async def test_a_reply_from_a_cache_on_the_way_does_not_set_the_clock_back(it):
    await it.reader.repo()
    it.github.faults.skew_clock(-600)
    it.github.faults.fail("GET", "/labels", 404, headers={"Age": "600"})
    assert await it.client.find(LABELS) is None
    assert it.app.clock.skew == 0


@pytest.mark.parametrize("limit", ["primary", "secondary"])
@pytest.mark.parametrize("api", ["rest", "graphql"])
async def test_at_a_rate_limit_no_further_call_is_made(it, limit, api):
    call = it.reader.repo if api == "graphql" else it.reader.label_names
    await call()
    if limit == "primary":
        it.github.faults.primary_rate_limit(reset_in=120)
    else:
        it.github.faults.secondary_rate_limit(retry_after=120)
    with pytest.raises(RateLimited) as raised:
        await call()
    assert 100 < raised.value.seconds <= 121
    calls = len(it.github.calls)
    with pytest.raises(RateLimited):
        await call()
    assert len(it.github.calls) == calls


async def test_writes_are_paced_and_reads_are_not(it):
    for name in "abc":
        await it.client.post(LABELS, data={"name": name})
    with pytest.raises(RateLimited):
        await it.client.post(LABELS, data={"name": "d"})
    assert await it.reader.label_names() == ("a", "b", "c")


@pytest.mark.parametrize(
    ("status", "error"), [(502, Unavailable), (520, Unavailable), (301, Unavailable), (422, Refused)]
)
async def test_failures_are_sorted_by_whether_to_try_again(it, status, error):
    it.github.faults.fail("POST", "/labels", status, headers={"Location": f"{it.github.api_url}/{LABELS}"})
    with pytest.raises(error):
        await it.client.post(LABELS, data={"name": "a"})


async def test_a_token_never_goes_to_another_origin(it, tmp_path):
    async with LocalGitHub(tmp_path / "other") as other:
        with pytest.raises(GitHubError, match="not sending a token"):
            await it.client.getitem(f"{other.api_url}/{LABELS}")
        assert other.calls == []


async def test_a_suspended_installation_is_gone(it):
    it.github.suspend(it.installation)
    with pytest.raises(Gone):
        await it.reader.repo()


async def test_rights_belong_to_the_id_and_not_to_whoever_has_the_login_now(it):
    person = it.github.add_user("taken")
    it.github.set_role(it.repo, person, "maintain")
    it.github.add_team("acme/core", [person])
    for account, role in [
        (Account(person.id, "taken"), Role.MAINTAIN),
        (Account(person.id + 1000, "taken"), Role.NONE),
    ]:
        assert await it.reader.role(account) == role
        assert await it.reader.is_member(account, "acme/core") == bool(role)


async def test_calls_refused_together_share_one_new_token(it):
    await it.reader.repo()
    it.github.faults.expire_tokens()
    await asyncio.gather(*(it.reader.repo() for _ in range(5)))
    assert it.mints() == 2


@pytest.mark.parametrize("ending", ["suspend", "uninstall"])
async def test_an_installation_that_ends_while_its_token_is_cached_is_gone(it, ending):
    await it.reader.repo()
    getattr(it.github, ending)(it.installation)
    with pytest.raises(Gone, match="suspended"):
        await it.reader.label_names()


@pytest.mark.parametrize("skew", [-1800, 1800])
async def test_with_a_wrong_clock_the_jwt_the_token_and_the_reset_go_by_githubs(it, skew):
    it.github.faults.skew_clock(skew)
    await it.reader.repo()
    assert it.app.clock() == pytest.approx(time.time() + skew, abs=5)
    mints = it.mints()
    it.github.faults.primary_rate_limit(reset_in=120)
    with pytest.raises(RateLimited) as raised:
        await it.reader.repo()
    assert (raised.value.seconds, it.mints()) == (pytest.approx(120, abs=10), mints)


async def test_a_token_is_replaced_before_it_expires(it):
    await it.reader.repo()
    it.github.faults.skew_clock(55 * 60)
    await it.reader.repo()
    await it.reader.repo()
    assert [call.status for call in it.github.calls if call.path == "/graphql"] == [200] * 3
    assert it.github.calls[-2].path.endswith("/access_tokens")


async def test_the_two_budgets_are_apart_and_the_last_fifth_is_not_for_what_can_wait(it):
    it.github.spend_budget(it.installation, "graphql", left=2)
    await it.reader.repo()
    with can_wait():
        await it.reader.label_names()
        with pytest.raises(Deferred):
            await it.reader.repo()
    await it.reader.repo()
    with pytest.raises(RateLimited):
        await it.reader.repo()
    await it.reader.label_names()
    assert [call.status for call in it.github.calls if call.path == "/graphql"] == [200, 200]


async def test_reads_and_writes_follow_a_renamed_repository_but_not_to_another_origin(it, tmp_path):
    it.github.move_repo(it.repo, "acme/renamed")
    await it.client.post(LABELS, data={"name": "a"})
    assert await it.reader.label_names() == ("a",)
    assert [call.status for call in it.github.calls[-4:]] == [307, 201, 301, 200]
    assert await it.app.installation_of("acme/library") == it.installation.id
    async with LocalGitHub(tmp_path / "other") as other:
        it.github.faults.fail("GET", "/labels", 301, headers={"Location": f"{other.api_url}/{LABELS}"})
        with pytest.raises(GitHubError, match="not sending a token"):
            await it.reader.label_names()
        assert other.calls == []


async def test_a_guard_stops_writes_and_mutations_but_no_read_and_no_token(it):
    async def forbid(write):
        raise PermissionError(write)

    with before_writes(forbid):
        await it.reader.repo()
        with pytest.raises(PermissionError, match=f"POST /{LABELS}"):
            await it.client.post(LABELS, data={"name": "a"})
        with pytest.raises(PermissionError):
            await it.client.delete(LABELS + "{/name}", {"name": "app/installations/1/access_tokens"})
        with pytest.raises(PermissionError, match="POST /graphql"):
            await it.client.query(REACT, subject="IC_x", content="EYES")
    assert len(it.github.calls) == 2


async def test_a_guard_is_asked_again_before_a_put_whose_connection_dropped_is_repeated(it):
    asked = []

    async def allow_once(write):
        asked.append(write)
        if len(asked) > 1:
            raise LookupError(write)

    await it.reader.repo()
    dropped = it.github.faults.hang_up("PUT", "/merge$", times=None)
    with before_writes(allow_once), pytest.raises(LookupError):
        await it.client.put("repos/acme/library/pulls/1/merge", data={})
    assert dropped.hits == 1


async def test_catching_up_leaves_the_app_enough_to_mint_tokens(it):
    it.github.faults.hourly_limit = 5
    for _ in range(4):
        assert await missed.attempts(it.app.as_app, None) == ([], None)
    with pytest.raises(Deferred):
        await missed.attempts(it.app.as_app, None)
    await it.reader.repo()


async def test_cancelling_a_workflow_again_after_a_lost_reply_succeeds(it):
    await it.github.add_repo("acme/ci", {".github/workflows/t.yml": "on: {workflow_dispatch: {}}\n"})
    workflows = Workflows(it.client, "acme/ci")
    run = await workflows.dispatch("t.yml", "main", {})
    it.github.faults.fail("POST", "/cancel", after_effect=True)
    with pytest.raises(Unavailable):
        await workflows.cancel(run)
    await workflows.cancel(run)
    assert it.github.calls[-2].status == 409
