"""Going live writes what its preview listed, under the rules that were previewed, or it does not happen."""

from bot.service.checks import pacing
from bot.service.controls import mode_store
from tests.e2e.test_shadow import restart, shadow

REPO = "acme/library"
GREETING = "comments: {hello: {text: Hello}}"


async def ready_to_go_live(stage, pulls=1):
    await stage.set_up(GREETING, server={"modes": {"*": "shadow"}})
    numbers = [await stage.open() for _ in range(pulls)]
    await restart(stage, "live")
    return numbers


async def test_a_preview_is_complete_only_once_the_whole_backlog_is_seen_under_the_newest_rules(
    stage, monkeypatch
):
    numbers = await ready_to_go_live(stage, 3)
    assert "It would create 1 label: size:S." in shadow(stage, "preview", REPO)
    monkeypatch.setattr(pacing, "UNPACED", 0)
    await stage.set_rules("comments: {hello: {text: Hello}, more: {text: Welcome}}")
    assert "not those that were previewed" in shadow(stage, "go-live", REPO, status=1)
    [shown] = shadow(stage, "preview", REPO, "--json")
    assert (shown["seen"], shown["unseen"]) == (1, 2)
    shadow(stage, "go-live", REPO, status=1)

    for number in numbers:
        await stage.look_again("pull", number)
    [shown] = shadow(stage, "preview", REPO, "--json")
    monkeypatch.undo()
    shadow(stage, "go-live", REPO)
    await stage.wait(5)
    listed = [one["number"] for one in shown["steps"] if one["kind"] == "comment"]
    assert listed == [number for number in numbers for _ in await stage.replies(number)]
    assert len(listed) == 6


async def test_rules_that_changed_unannounced_send_the_repository_back_to_shadow(stage):
    await ready_to_go_live(stage)
    shadow(stage, "preview", REPO)
    stage.github.faults.hold_webhooks()
    await stage.set_rules("comments: {other: {text: Never previewed}}")
    shadow(stage, "go-live", REPO)
    await stage.wait(5)
    assert stage.writes() == []
    assert "comments" in (await stage.service.db.run(mode_store.find, stage.repo.id)).pending
    assert "Never previewed" in shadow(stage, "preview", REPO)


async def test_going_live_waits_for_a_permission_and_so_does_a_refused_write(stage):
    [number] = await ready_to_go_live(stage)
    granted = dict(stage.installation.permissions)

    async def allow(level):
        stage.github.accept_permissions(
            stage.installation, granted | {"issues": level, "pull_requests": level}
        )
        await stage.settle(failing=True)

    await allow("read")
    assert "lacked issues:write, pull_requests:write" in shadow(stage, "preview", REPO)
    assert "cannot go live" in shadow(stage, "go-live", REPO, status=1)
    await allow("write")
    shadow(stage, "go-live", REPO)

    fault = stage.github.faults.fail(
        "POST",
        "/comments$",
        403,
        None,
        body_contains="Hello",
        message="Resource not accessible by integration",
    )
    await stage.settle(failing=True)
    assert fault.hits and await stage.replies(number) == []
    stage.github.faults.clear()
    await stage.look_again("pull", number)
    assert [reply.endswith("Hello") for reply in await stage.replies(number)] == [True]
