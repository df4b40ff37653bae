import hashlib
import hmac
import json

from tests.support.network import free_port


async def arrived(scene):
    """What the listener has had since the last call, as (guid, payload)."""
    await scene.github.drain()
    got, scene.received = scene.received, []
    return [(headers["X-GitHub-Delivery"], json.loads(body)) for headers, body in got]


async def test_a_delivery_is_signed_and_echoes_the_apps_own_act(scene):
    await scene.robot.label(scene.repo, await scene.propose(), "size:S")
    await scene.github.drain()
    headers, body = scene.received[-1]
    digest = hmac.new(scene.app.webhook_secret.encode(), body, hashlib.sha256).hexdigest()
    assert (headers["X-Hub-Signature-256"], headers["X-GitHub-Event"]) == (f"sha256={digest}", "pull_request")
    payload = json.loads(body)
    assert (payload["sender"]["login"], payload["installation"]["id"]) == (
        "robot[bot]",
        scene.installation.id,
    )
    assert [(each.event, each.status) for each in scene.github.deliveries[:2]] == [
        ("ping", 202),
        ("installation", 202),
    ]


async def test_an_app_hears_only_what_it_subscribed_to_and_may_read(scene):
    app = scene.github.add_app(
        "quiet", None, {"pull_requests": "read"}, ["pull_request_review", "issue_comment"]
    )
    scene.github.install(app, "acme")
    number = await scene.propose()
    await scene.maintainer.comment(scene.repo, number, "hello")
    await scene.maintainer.review(scene.repo, number)
    heard = [each.event for each in scene.github.deliveries if each.app is app]
    assert heard == ["ping", "installation", "pull_request_review"]


async def test_a_push_lists_its_commits_and_requests_a_suite(scene):
    before = scene.repo.tip("main")
    commits = [("First", {"new": "n", "core.py": "two\n"}), ("Second", {"docs/guide.md": None})]
    after = await scene.maintainer.push_many(scene.repo, "main", commits)
    [push] = scene.events("push")
    assert (push["before"], push["after"], push["forced"]) == (before, after, False)
    assert [(c["message"], c["added"], c["modified"], c["removed"]) for c in push["commits"]] == [
        ("First", ["new"], ["core.py"], []),
        ("Second", [], [], ["docs/guide.md"]),
    ]
    assert scene.events("check_suite", "requested")[0]["check_suite"]["head_sha"] == after
    await scene.maintainer.push(scene.repo, "main", {"x": "x"}, start="main~1", force=True)
    assert scene.events("push")[1]["forced"] is True


async def test_webhooks_can_be_dropped_repeated_and_reordered(scene):
    number, faults = await scene.propose(), scene.github.faults
    await arrived(scene)
    faults.drop_webhooks("pull_request", "labeled", times=1)
    faults.repeat_webhooks("issue_comment")
    faults.hold_webhooks()
    await scene.maintainer.label(scene.repo, number, "lost", "second", "third")
    assert await arrived(scene) == []
    faults.release_webhooks(reverse=True)
    assert [payload["label"]["name"] for _, payload in await arrived(scene)] == ["third", "second"]
    await scene.maintainer.comment(scene.repo, number, "twice")
    first, second = await arrived(scene)
    assert first == second


async def test_a_failed_delivery_stays_lost_until_the_app_asks_again(scene):
    await arrived(scene)
    listening, scene.app.webhook_url = scene.app.webhook_url, f"http://127.0.0.1:{free_port()}/hook"
    await scene.propose()
    await scene.github.drain()
    scene.app.webhook_url = listening
    page = await scene.call("GET", "/app/hook/deliveries?per_page=1", scene.jwt())
    [lost] = page.data
    assert (lost["action"], lost["status_code"], "next" in page.links) == ("opened", 0, True)
    assert await arrived(scene) == []
    await scene.call("POST", f"/app/hook/deliveries/{lost['id']}/attempts", scene.jwt())
    assert [guid for guid, _ in await arrived(scene)] == [lost["guid"]]
