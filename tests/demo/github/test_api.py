import asyncio
import base64

import pytest

from bot.demo.github import Refusal
from bot.git import GitError, Remote, Repository
from tests.support.waiting import until


async def test_lists_page_by_link_and_cap_the_page_size(scene):
    number = await scene.propose()
    await scene.robot.label(scene.repo, number, *(f"label-{n}" for n in range(100)))
    await scene.robot.request("POST", f"{scene.API}/labels", {"name": "one more"})
    scene.github.deliveries.clear()
    assert len((await scene.call("GET", f"{scene.API}/labels")).data) == 30
    reply = await scene.call("GET", f"{scene.API}/labels?per_page=500")
    assert len(reply.data) == 100
    assert reply.links["next"]["url"].path == f"/repositories/{scene.repo.id}/labels"
    assert len(await scene.robot.pages(f"{scene.API}/labels")) == 101
    with pytest.raises(Refusal, match="more than 100 labels"):
        await scene.robot.label(scene.repo, number, "one more")


async def test_an_etag_saves_quota_until_the_data_or_the_token_changes(scene):
    token, path = await scene.mint(), f"{scene.API}/labels"
    first = await scene.call("GET", path, token)
    known = {"If-None-Match": first.headers["ETag"]}
    again = await scene.call("GET", path, token, headers=known)
    assert (again.status, again.headers["X-RateLimit-Remaining"]) == (
        304,
        first.headers["X-RateLimit-Remaining"],
    )
    assert (await scene.call("GET", path, await scene.mint(), headers=known)).status == 200
    await scene.robot.request("POST", path, {"name": "new"})
    assert (await scene.call("GET", path, token, headers=known)).status == 200


async def test_the_hourly_budget_runs_out_apart_for_rest_and_graphql(scene):
    token, scene.github.faults.hourly_limit = await scene.mint(), 2
    assert [(await scene.call("GET", scene.API, token)).status for _ in range(3)] == [200, 200, 403]
    replies = [await scene.call("POST", "/graphql", token, {"query": "{viewer {login}}"}) for _ in range(3)]
    assert replies[1].data == {"data": {"viewer": {"login": "robot[bot]"}}}
    assert (replies[2].status, replies[2].data["errors"][0]["type"]) == (200, "RATE_LIMITED")


async def test_the_version_header_selects_the_shape(scene):
    path = f"{scene.API}/pulls/{await scene.propose()}"
    assert "merge_commit_sha" in (await scene.call("GET", path)).data
    newer = await scene.call("GET", path, headers={"X-GitHub-Api-Version": "2026-03-10"})
    assert "merge_commit_sha" not in newer.data and newer.data["number"] == 1
    assert (await scene.call("GET", path, headers={"X-GitHub-Api-Version": "2020-01-01"})).status == 400


async def test_malformed_requests_are_refused_and_change_nothing(scene):
    scene.conforms, token, path = False, scene.robot.token, f"{scene.API}/labels"
    async with scene.session.post(scene.github.api_url + path, data=b"{") as reply:
        assert reply.status == 400
    assert (await scene.call("GET", path, headers={"User-Agent": ""})).status == 403
    assert (await scene.call("GET", f"{path}/")).status == 404
    for body in ([], {}, {"name": 3}, {"name": None}, {"name": "x", "color": "#ffffff"}):
        assert (await scene.call("POST", path, token, body)).status == 422
    assert await scene.robot.pages(path) == []


@pytest.mark.parametrize("scene", ["enterprise"], indirect=True)
async def test_enterprise_serves_under_its_prefixes_only(scene):
    number = await scene.propose(draft=True)
    await scene.outsider.mark_ready(scene.repo, number)
    assert scene.github.api_url == f"{scene.github.url}/api/v3"
    assert scene.github.graphql_url == f"{scene.github.url}/api/graphql"
    assert (await scene.call("POST", "/graphql", scene.robot.token, {"query": "{viewer {id}}"})).status == 404
    async with scene.session.get(scene.github.url + scene.API) as reply:
        assert reply.status == 404
    assert (await scene.outsider.pull(scene.repo, number))["draft"] is False


async def test_files_are_served_inline_raw_listed_and_by_id(scene):
    big = b"x" * (1024 * 1024 + 1)
    commit = await scene.maintainer.push(scene.repo, "side", {"a b/c#.txt": "é\n", "big": big})
    file = await scene.robot.request("GET", f"{scene.API}/contents/a%20b/c%23.txt?ref={commit}")
    blob = await scene.robot.request("GET", f"{scene.API}/git/blobs/{file['sha']}")
    assert base64.b64decode(file["content"]) == base64.b64decode(blob["content"]) == "é\n".encode()
    assert (await scene.call("GET", f"{scene.API}/contents/big")).status == 404
    assert (await scene.call("GET", f"{scene.API}/contents/big?ref=side")).data["encoding"] == "none"
    raw = await scene.call(
        "GET", f"{scene.API}/contents/big?ref=side", headers={"Accept": "application/vnd.github.raw"}
    )
    assert raw.data == big
    listing = await scene.robot.request("GET", f"{scene.API}/contents")
    assert [(each["name"], each["type"]) for each in listing] == [("core.py", "file"), ("docs", "dir")]
    assert (await scene.robot.request("GET", f"{scene.API}/git/ref/heads/side"))["object"]["sha"] == commit
    assert (await scene.robot.request("GET", f"{scene.API}/commits/side"))["author"]["login"] == "maintainer"


async def test_a_failure_comes_before_or_after_the_effect_and_spares_people(scene):
    number, token, faults = await scene.propose(), await scene.mint(), scene.github.faults
    path = f"{scene.API}/issues/{number}/comments"
    faults.fail("POST", "/comments$", body_contains="lost")
    faults.fail("POST", "/comments$", 504, after_effect=True, body_contains="kept")
    await scene.outsider.comment(scene.repo, number, "lost? no")
    statuses = [
        (await scene.call("POST", path, token, {"body": body})).status for body in ("lost", "kept", "lost")
    ]
    assert statuses == [502, 504, 201]
    assert [each["body"] for each in await scene.outsider.comments(scene.repo, number)] == [
        "lost? no",
        "kept",
        "lost",
    ]
    failed = next(call for call in scene.github.calls if call.injected)
    assert (failed.path, failed.request, failed.caller) == (path, {"body": "lost"}, "robot[bot]")


async def test_a_delayed_reply_is_stale_and_clearing_ends_the_wait(scene):
    token, path = await scene.mint(), f"{scene.API}/labels"
    fault = scene.github.faults.delay(3600, "GET", "/labels", after_effect=True)
    slow = asyncio.create_task(scene.call("GET", path, token))
    await until(lambda: fault.hits)
    await scene.robot.request("POST", path, {"name": "new"})
    assert not slow.done()
    scene.github.faults.clear()
    assert (await slow).data == []


async def test_rate_limits_and_expiry_can_be_staged(scene):
    token, faults = await scene.mint(), scene.github.faults
    faults.primary_rate_limit(status=429)
    faults.secondary_rate_limit(retry_after=7)
    primary, secondary, fine = [await scene.call("GET", scene.API, token) for _ in range(3)]
    assert (primary.status, primary.headers["X-RateLimit-Remaining"]) == (429, "0")
    assert (secondary.status, secondary.headers["Retry-After"]) == (403, "7")
    assert secondary.headers["X-RateLimit-Remaining"] != "0" and fine.status == 200
    faults.expire_tokens()
    assert (await scene.call("GET", scene.API, token)).status == 401
    assert (await scene.call("GET", scene.API, scene.robot.token)).status == 200


async def test_git_can_be_made_to_fail(scene, tmp_path):
    git, remote = Repository.create(tmp_path / "clone"), Remote(scene.repo.clone_url, await scene.mint())
    scene.github.faults.fail("POST", "git-upload-pack")
    with pytest.raises(GitError, match="502"):
        await asyncio.to_thread(git.fetch, remote, "main:main")
    await asyncio.to_thread(git.fetch, remote, "main:main")
    assert git.resolve("main") == scene.repo.tip("main")
