"""The internal system's push hook and test reports."""

import hmac
import json

import aiohttp

from tests.support.mirror_scene import HOOK_SECRET, SECRET, change_mirror_file, public, scene
from tests.support.stage import FOLDER, lines

__all__ = ["scene"]

BEARER = {"Authorization": f"Bearer {HOOK_SECRET}"}
CHECK = "feedback/pullwright"


async def post(stage, route, body=b"", headers=BEARER, repo="acme/library"):
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    url = f"{stage.url}/mirrors/{repo}/{route}"
    async with aiohttp.ClientSession() as session, session.post(url, data=data, headers=headers) as reply:
        answer = reply.status, await reply.text()
    await stage.settle()
    return answer


async def test_a_push_hook_exports_at_once_with_the_secret_and_tells_nothing_without(scene):
    stage = await scene(settings={"poll_every": "1h"})
    signature = "sha256=" + hmac.new(HOOK_SECRET.encode(), b"{}", "sha256").hexdigest()
    ways = (BEARER, {"X-Gitlab-Token": HOOK_SECRET}, {"X-Hub-Signature-256": signature})
    for size, headers in enumerate(ways, 1):
        stage.commit_internally({f"{FOLDER}/README.md": lines(size)})
        assert (await post(stage, "push", b"{}", headers, "ACME/Library"))[0] == 202
        assert public(stage, "show", "main:README.md") == lines(size).strip()

    stage.commit_internally({f"{FOLDER}/README.md": "New.\n"})
    answers = {
        await post(stage, "push", headers={}),
        await post(stage, "push", headers={"Authorization": "Bearer wrông"}),
        await post(stage, "report", b"{", {"X-Hub-Signature-256": "sha256=" + "0" * 64}),
        await post(stage, "push", repo="acme/unknown"),
    }
    (stage.folder / "hook-secret").write_text("")
    answers.add(await post(stage, "push", headers={"Authorization": "Bearer "}))
    change_mirror_file(stage, hook_secret=None)
    answers.add(await post(stage, "push", headers={}))
    assert answers == {(401, "No mirror of this name accepts this secret.\n")}
    assert public(stage, "show", "main:README.md") == lines(3).strip()

    async def endless():
        for _ in range(17):
            yield b" " * 65536

    assert (await post(stage, "push", endless()))[0] == 413
    assert (await post(stage, "push", endless(), repo="acme/unknown"))[0] == 413


async def assert_bad_reports_are_refused_with_their_cause(stage, number):
    other = await stage.open({"core/other.py": "x\n"})
    good = {"pull": number, "commit": await stage.head(number), "state": "success"}
    for body, status, cause in (
        (b"not json", 400, "malformed"),
        (b'{"state": "\xff"}', 400, "Bad report"),
        (b'{"x": ' + b"[" * 100_000, 400, "Bad report"),
        (good | {"state": "neutral"}, 400, "$.state"),
        (good | {"commit": "abc123"}, 400, "$.commit"),
        (good | {"pull": 2**40}, 400, "$.pull"),
        (good | {"public": {"sumary": "x"}}, 400, "sumary"),
        (good | {"public": {"summary": "x" * 20_001}}, 400, "20,000 bytes"),
        (good | {"public": {"url": "javascript:alert(1)"}}, 400, "public.url"),
        (good | {"pull": other}, 409, f"not the head of #{other}"),
        (good | {"pull": 99}, 409, "not the head of #99"),
    ):
        answer = await post(stage, "report", body)
        assert answer[0] == status
        assert cause in answer[1]
    assert CHECK not in await stage.states(number) | await stage.states(other)


async def test_a_report_shows_only_its_public_text_on_its_own_commit(scene):
    stage = await scene(settings={"import_to": "review"})
    number = await stage.open()
    await assert_bad_reports_are_refused_with_their_cause(stage, number)
    await stage.approve(number)
    report = {"pull": number, "commit": await stage.head(number), "log": f"{SECRET} failed"}

    assert (await post(stage, "report", report | {"state": "pending"}))[0] == 202
    assert (await stage.states(number))[CHECK] == "in_progress"

    shown = {"summary": "test_dot failed ``` @maintainer", "url": "https://ci.example/1"}
    await post(stage, "report", report | {"state": "failure", "public": shown})
    check = (await stage.checks(number))[CHECK]
    assert (check["conclusion"], check["details_url"]) == ("failure", shown["url"])
    assert f"````text\n{shown['summary']}\n````" in check["output"]["summary"]

    coloured = {"summary": f"{SECRET[:3]}\x1b[0m{SECRET[3:]} is fine"}
    encoded = {"url": f"https://ci.example/?target=%{ord(SECRET[0]):X}{SECRET[1:]}"}
    for slip in (coloured, encoded, {"url": f"https://{SECRET}.example"}):
        status, answer = await post(stage, "report", report | {"state": "success", "public": slip})
        assert (status, (await stage.states(number))[CHECK]) == (202, "success")
        assert "`forbid`" in answer

    await stage.push(number, {"core/new.py": lines(13)})
    assert (await post(stage, "report", report | {"state": "success"}))[0] == 202
    assert CHECK not in await stage.states(number)

    await post(stage, "report", report | {"commit": await stage.head(number), "state": "pending"})
    await stage.outsider.edit_pull(stage.repo, number, state="closed")
    await stage.settle()
    assert (await stage.states(number))[CHECK] == "cancelled"
