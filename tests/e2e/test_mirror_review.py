"""Imports that wait for an internal review."""

from structlog.testing import capture_logs

from bot.service.sync import store as sync_store
from bot.service.sync import worker as sync_worker
from tests.support.controls import operate
from tests.support.mirror_scene import INSIDE, SECRET, drop_ref, export, internal, public, scene
from tests.support.stage import FOLDER, lines
from tests.support.waiting import until

__all__ = ["scene"]

REVIEW = {"import_to": "review"}
BRANCH = "pullwright/third_party-library-main/pr-1"
IMPORT = "import/pullwright"


async def in_review(scene, settings=REVIEW):
    stage = await scene(settings=settings)
    await stage.approve(await stage.open())
    assert "In internal review" in await stage.status(1)
    assert (await stage.states(1))[IMPORT] == "queued"
    return stage


async def land_review(stage):
    internal(stage, "update-ref", "refs/heads/main", BRANCH)
    await export(stage)


async def test_a_review_takes_only_approved_commits_and_is_recognised_when_squashed(scene):
    stage = await in_review(scene)
    first = await stage.head(1)
    await stage.push(1, {"core/new.py": lines(20)})
    await stage.wait()
    assert f"`{first[:7]}` is in internal review" in await stage.status(1)
    assert internal(stage, "show", f"{BRANCH}:{FOLDER}/core/new.py") == lines(12).strip()

    await stage.approve(1)
    assert internal(stage, "show", f"{BRANCH}:{FOLDER}/core/new.py") == lines(20).strip()
    assert first[:7] not in await stage.status(1)
    assert (await stage.states(1, first))[IMPORT] == "cancelled"

    stage.commit_internally({f"{FOLDER}/core/new.py": lines(20)}, "Squashed under a new message")
    await export(stage)
    assert await stage.merged(1)
    assert (await stage.states(1))[IMPORT] == "success"
    assert await stage.replies(1) == []


async def test_a_change_beside_a_block_is_refused_and_ends_merged_once_it_is_settled(scene):
    stage = await scene()
    await stage.approve(await stage.open({"core/tuned.py": "a = 1\nbetween = 2\nb = 3\n"}))
    assert "Ask a maintainer to settle it" in await stage.status(1)
    assert (await stage.states(1))[IMPORT] == "failure"

    branch, path = (
        BRANCH.replace("pr-1", f"conflict-1-{(await stage.head(1))[:12]}"),
        f"{FOLDER}/core/tuned.py",
    )
    assert "<<<<<<<" in internal(stage, "show", f"{branch}:{path}")
    settled = INSIDE["core/tuned.py"].replace("b = 3", "between = 2\nb = 3")
    stage.commit_internally({path: settled}, f"Keep {SECRET} first", branch)
    internal(stage, "update-ref", "refs/heads/main", branch)
    await export(stage)
    assert await stage.merged(1)
    assert (await stage.states(1))[IMPORT] == "success"


async def test_a_paused_export_with_a_long_backlog_is_tried_only_in_a_lull_of_imports(scene, monkeypatch):
    monkeypatch.setattr(sync_worker, "LONG_BACKLOG", -1)
    stage = await scene(settings={"poll_every": "1h"})
    operate(stage, "pause", "export", stage.repo.full_name, "--reason", "Freeze")
    await stage.approve(await stage.open())
    stage.commit_internally({f"{FOLDER}/leak.py": SECRET})
    for leak_is_seen in (False, True):
        await export(stage)
        (status,) = await stage.service.db.run(sync_store.all_statuses)
        assert (status.outward.behind, status.leak is not None) == (2, leak_is_seen)
        await stage.wait(3601)


async def test_neither_a_hold_nor_closing_recalls_a_review_and_both_sides_are_told(scene):
    stage = await in_review(scene)
    await stage.say(stage.maintainer, 1, "/hold")
    assert "cannot call off" in await stage.status(1)
    with capture_logs() as logs:
        await export(stage)
    assert [entry["pulls"] for entry in logs if "closed or held" in entry["event"]] == [[1]]

    await stage.say(stage.maintainer, 1, "/unhold")
    await stage.outsider.edit_pull(stage.repo, 1, state="closed")
    await stage.settle()
    assert (await stage.states(1))[IMPORT] == "cancelled"
    assert "does not withdraw the change" in await stage.status(1)

    await land_review(stage)
    assert "Landed" in await stage.status(1)
    assert (await stage.states(1))[IMPORT] == "success"


async def test_a_review_that_is_dropped_says_so_and_sync_opens_it_again(scene):
    stage = await in_review(scene)
    drop_ref(stage, BRANCH)
    await export(stage)
    assert "ended without this commit landing" in await stage.status(1)
    assert (await stage.states(1))[IMPORT] == "failure"
    await stage.say(stage.maintainer, 1, "/sync")
    await land_review(stage)
    assert await stage.merged(1)


async def test_a_failing_hook_is_run_again_and_its_output_stays_private(scene):
    hook = ["sh", "-c", f"echo {SECRET}; test -e up && echo $PULLWRIGHT_PULL_NUMBER >> opened"]
    stage = await scene(settings=REVIEW | {"review": {"hook": hook}})
    await stage.approve(await stage.open(), failing=True)

    async def delayed():
        return "will try again" in await stage.status(1)

    await until(delayed)
    (stage.folder / "up").touch()
    await export(stage)
    assert "In internal review; it lands when that is done |" in await stage.status(1)
    assert (stage.folder / "opened").read_text() == "1\n"


async def test_a_moved_head_is_told_what_landed_and_the_rest_lands_later(scene):
    stage = await in_review(scene)
    first = await stage.head(1)
    later = await stage.push(1, {"core/more.py": lines(3)})
    await land_review(stage)
    await export(stage)
    [told] = await stage.replies(1)
    assert f"{first} has landed on `main`" in told
    assert f"has not landed: `{later[:7]}`." in told
    assert not await stage.merged(1)
    assert (await stage.states(1, first))[IMPORT] == "success"
    assert "more.py" not in public(stage, "ls-tree", "-r", "main")

    await stage.wait()
    await stage.approve(1)
    await land_review(stage)
    assert await stage.merged(1)
    assert await stage.replies(1) == [told]


async def test_public_only_edits_that_no_longer_apply_are_explained_and_can_follow(scene):
    stage = await scene(settings=REVIEW)
    await stage.approve(await stage.open({"core/new.py": lines(12), ".github/ci": "theirs\n"}))
    await stage.admin.push(stage.repo, "main", {".github/ci": "ours\n"})
    await land_review(stage)
    assert not await stage.merged(1)
    assert "except for its edits to files that exist only in public" in await stage.status(1)
    [told] = await stage.replies(1)
    assert "settle the conflict" in told

    await stage.push(1, {".github/ci": "both\n"}, merge="upstream/main")
    await stage.wait()
    await stage.approve(1)
    assert await stage.merged(1)
    assert public(stage, "show", "main:.github/ci") == "both"


async def test_a_revert_reopens_a_pull_request_that_was_closed_and_not_merged(scene):
    stage = await in_review(scene)
    await stage.push(1, {"core/more.py": lines(3)})
    await land_review(stage)
    await stage.maintainer.edit_pull(stage.repo, 1, state="closed")
    stage.commit_internally({f"{FOLDER}/core/new.py": None}, "Rollback of PR #1")
    await export(stage)
    assert (await stage.pull(1))["state"] == "open"
    assert "was reverted by" in (await stage.replies(1))[-1]
    assert "new.py" not in internal(stage, "ls-tree", "-r", "main")
