"""The checks that keep the local GitHub honest: the published schemas, and an emulator by others."""

import time

import aiohttp
import jwt
import pytest

from tests.support import schemas
from tests.support.emulator import emulator


def tamper_with_reply(call, delivery):
    del call.reply["node_id"]


def tamper_with_nested_reply(call, delivery):
    call.reply["user"]["id"] = "7"


def tamper_with_time(call, delivery):
    call.reply["created_at"] = "2026-01-02 03:04"


def tamper_with_status(call, delivery):
    call.status = 202


def tamper_with_webhook(call, delivery):
    delivery.payload["issue"]["state"] = "ajar"


@pytest.mark.parametrize(
    "tamper",
    [tamper_with_reply, tamper_with_nested_reply, tamper_with_time, tamper_with_status, tamper_with_webhook],
)
async def test_the_schemas_catch_a_wrong_reply_or_webhook(scene, tamper):
    scene.conforms = False
    await scene.outsider.comment(scene.repo, await scene.propose(), "hello")
    schemas.assert_conforms(scene.github)
    tamper(scene.github.calls[-1], scene.github.deliveries[-1])
    with pytest.raises(AssertionError, match="rule out"):
        schemas.assert_conforms(scene.github)


@pytest.mark.parametrize(
    ("method", "path", "body", "complaint"),
    [
        ("POST", "/repos/acme/library/labels", {"name": 3}, 'not of type "string"'),
        ("POST", "/repos/acme/library/labels", {"name": "x", "colour": "ffffff"}, "'colour' was unexpected"),
        ("POST", "/repos/acme/library/labels", None, "body is missing"),
        ("POST", "/repos/acme/library/check-runs", {"name": "x"}, '"head_sha" is a required'),
        ("GET", "/repos/acme/library/pulls?state=merged", None, '"merged" is not one of'),
        ("GET", "/repos/acme/library/pulls?perpage=5", None, "unknown parameter perpage"),
        ("GET", "/repos/acme/library/pull/1", None, "no such route"),
        ("POST", "/graphql", {"query": "{viewer {karma}}"}, "karma"),
        ("POST", "/graphql", {"query": "query($n: String!) {user(login: $n) {id}}"}, r"\$n"),
        (
            "POST",
            "/graphql",
            {"query": '{repository(owner: "acme", name: "library") {labels {nodes {id}}}}'},
            "first",
        ),
    ],
)
async def test_the_schemas_catch_a_wrong_request(scene, method, path, body, complaint):
    scene.conforms = False
    await scene.call(method, path, scene.robot.token, body)
    with pytest.raises(AssertionError, match=complaint):
        schemas.assert_conforms(scene.github)


def test_every_recorded_example_is_offered():
    examples = list(schemas.webhook_examples())
    assert len(examples) == 329
    assert any(event == "pull_request" and payload["action"] == "opened" for event, payload in examples)


async def story(url, app_id, key, installation, number, head):
    """Authenticate and write as an App; returns what each step showed."""
    seen, repo = {}, "/repos/acme/library"

    def signed(**claims):
        now = int(time.time())
        return jwt.encode({"iss": str(app_id), "iat": now - 60, "exp": now + 540} | claims, key, "RS256")

    async def step(name, method, path, token, body=None, show=lambda data: None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        async with aiohttp.request(method, url + path, json=body, headers=headers) as reply:
            data = await reply.json() if await reply.read() else None
        seen[name] = (reply.status, show(data) if reply.status < 300 else None)
        return data

    def names(labels):
        return sorted(label["name"] for label in labels)

    def outcome(run):
        return run["status"], run["conclusion"], run["external_id"]

    mint = f"/app/installations/{installation}/access_tokens"
    await step("app", "GET", "/app", signed(), show=lambda app: app["id"] == app_id)
    await step("no JWT", "GET", "/app", None)
    await step("expired JWT", "GET", "/app", signed(iat=1, exp=2))
    await step("forged JWT", "GET", "/app", signed()[:-8] + "AAAAAAAA")
    await step(
        "installation", "GET", f"{repo}/installation", signed(), show=lambda each: each["id"] == installation
    )
    await step("unknown installation", "POST", "/app/installations/1/access_tokens", signed(), {})
    token = (await step("mint", "POST", mint, signed(), {}, lambda data: data["token"][:4]))["token"]
    narrow = (await step("narrow", "POST", mint, signed(), {"permissions": {"contents": "read"}}))["token"]

    issue = f"{repo}/issues/{number}"
    await step("anonymous write", "POST", f"{issue}/comments", None, {"body": "x"})
    await step("write without permission", "POST", f"{issue}/comments", narrow, {"body": "x"})
    await step(
        "create label",
        "POST",
        f"{repo}/labels",
        token,
        {"name": "size:S", "color": "00ff00"},
        lambda label: label["color"],
    )
    await step("duplicate label", "POST", f"{repo}/labels", token, {"name": "size:S", "color": "00ff00"})
    await step("add labels", "POST", f"{issue}/labels", token, {"labels": ["size:S", "new one"]}, names)
    await step("remove label", "DELETE", f"{issue}/labels/new%20one", token, show=names)
    await step("remove unknown label", "DELETE", f"{issue}/labels/never", token)
    comment = await step(
        "comment", "POST", f"{issue}/comments", token, {"body": "a"}, lambda data: data["user"]["type"]
    )
    path = f"{repo}/issues/comments/{comment['id']}"
    await step("edit comment", "PATCH", path, token, {"body": "b"}, lambda data: data["body"])
    await step("delete comment", "DELETE", path, token)
    await step("deleted comment", "GET", path, token)
    run = await step(
        "check",
        "POST",
        f"{repo}/check-runs",
        token,
        {"name": "t", "head_sha": head, "external_id": "7"},
        outcome,
    )
    done = {"status": "completed", "conclusion": "failure"}
    await step("finish check", "PATCH", f"{repo}/check-runs/{run['id']}", token, done, outcome)
    await step(
        "list checks",
        "GET",
        f"{repo}/commits/{head}/check-runs",
        token,
        show=lambda data: data["total_count"],
    )
    pull = f"{repo}/pulls/{number}"
    await step("merge another head", "PUT", f"{pull}/merge", token, {"sha": "0" * 40})
    await step("merge", "PUT", f"{pull}/merge", token, {"sha": head}, lambda data: data["merged"])
    await step("merged", "GET", pull, token, show=lambda data: (data["state"], data["merged"]))
    return seen


async def test_authentication_and_writes_agree_with_an_emulator_by_others(scene):
    async with emulator() as other:
        theirs = await story(
            other.url, other.app_id, other.private_key, other.installation_id, other.number, other.head
        )
    number, app = await scene.propose(), scene.app
    ours = await story(
        scene.github.api_url, app.id, app.private_key, scene.installation.id, number, scene.head
    )
    assert ours["merged"] == (200, ("closed", True))
    # GitHub's description gives 409 here, so the emulator is the one that departs from it.
    assert (ours.pop("merge another head"), theirs.pop("merge another head")) == ((409, None), (422, None))
    assert ours == theirs
