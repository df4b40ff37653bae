"""What a contributor sees when the mirror refuses, fails or dies, and when a change is reverted."""

import asyncio

import aiohttp
import pytest
from structlog.testing import capture_logs

from bot.config.mirror.schema import load_mirror
from bot.mirror import Mirror, PullChange
from bot.service.pulls import landings, records
from bot.store.database import StoreError
from tests.support.mirror_scene import SECRET, export, internal, public, scene
from tests.support.stage import FOLDER, lines
from tests.support.waiting import until

__all__ = ["scene"]

IMPORT = "import/pullwright"


async def by_hand(stage, action):
    """The mirror as the operator runs it, without the server."""
    mirror = Mirror(load_mirror(stage.folder / "mirror.yaml"), stage.folder / "by-hand", stage.admin.token)
    return await asyncio.to_thread(action, mirror)


async def status_says(stage, number, words):
    async def says():
        return words in await stage.status(number)

    await until(says, words)


def count(log, trailer):
    return sum(line.startswith(trailer) for line in log.splitlines())


def assert_landed_once(stage):
    assert count(internal(stage, "log", "--format=%B", "main"), "Pullwright-Import") == 1
    assert count(public(stage, "log", "--format=%B", "main"), "Pullwright-Pull") == 1


def break_store(monkeypatch, module, name):
    """Every such write fails, as if the process had died just before it."""
    attempts = []

    def dead(*args):
        attempts.append(args)
        raise StoreError("the process died here")

    monkeypatch.setattr(module, name, dead)
    return attempts


async def test_a_failed_import_gives_a_safe_reason_blocks_no_other_and_sync_tries_again(scene):
    stage = await scene(settings={"poll_every": "1h"})
    stuck = await stage.open({"README.md": "Mine.\n"})
    other = await stage.open({"core/tuned.py": "a = 1\nb = 3\nc = 4\n"})
    stage.commit_internally({f"{FOLDER}/README.md": "Theirs.\n", f"{FOLDER}/corp/{SECRET}.py": "x\n"})
    await stage.approve(stuck)
    await stage.approve(other)
    status = await stage.status(stuck)
    assert "conflicts with newer work in README.md. Merge or rebase" in status
    assert "The author brings the branch up to date" in status and "`/sync`" not in status
    assert (await stage.states(stuck))[IMPORT] == "failure"
    assert await stage.merged(other)
    assert SECRET in internal(stage, "show", f"main:{FOLDER}/core/tuned.py")

    stage.commit_internally({f"{FOLDER}/README.md": "A library.\n"})
    await stage.look_again("land")
    assert await stage.say(stage.outsider, stuck, "/sync")
    assert not await stage.merged(stuck)
    await stage.say(stage.maintainer, stuck, "/sync")
    assert await stage.merged(stuck)
    assert (await stage.states(stuck))[IMPORT] == "success"

    before = internal(stage, "rev-parse", "main")
    for files, named in (
        ({"core/new.py": "x = '\u202e'\n"}, "core/new.py"),
        ({"corp/a.py": "x\n"}, "corp/a.py"),
    ):
        await stage.approve(number := await stage.open(files))
        assert "The import failed" in await stage.status(number)
        assert named in await stage.status(number)
    assert internal(stage, "rev-parse", "main") == before


async def test_an_outage_is_shown_while_it_lasts_and_a_hold_or_a_lost_right_meanwhile_counts(scene):
    stage = await scene()
    first, held = await stage.open(), await stage.open({"core/held.py": "x\n"})
    away = stage.internal.rename(stage.folder / f"{SECRET}.git")
    for number in (first, held):
        await stage.approve(number, failing=True)
        await status_says(stage, number, "Being imported. Delayed: `The mirror could not finish")
    await stage.say(stage.maintainer, held, "/hold", failing=True)

    away.rename(stage.internal)
    await export(stage)
    assert await stage.merged(first)
    assert "Delayed" not in await stage.status(first)
    assert "held.py" not in internal(stage, "ls-tree", "-r", "main")

    number = await stage.open({"core/unbacked.py": "x\n"})
    away = stage.internal.rename(stage.folder / "away.git")
    await stage.approve(number, failing=True)
    await status_says(stage, number, "Delayed")
    stage.github.set_role(stage.repo, stage.maintainer, None)
    away.rename(stage.internal)
    await export(stage)
    assert "0 of 1 approvals" in await stage.status(number)
    assert "unbacked.py" not in internal(stage, "ls-tree", "-r", "main")


async def test_drift_is_named_and_stops_the_export_until_it_is_absorbed(scene):
    stage = await scene()
    number = await stage.open()
    drift = await stage.admin.push(stage.repo, "main", {"core/hotfix.py": "x\n"})
    with capture_logs() as logs:
        await stage.approve(number)
    assert f"paused, because {drift[:12]} bypassed it" in await stage.status(number)
    assert public(stage, "rev-parse", "main") == drift
    assert any(entry.get("kind") == "drift" and "mirror absorb" in entry["detail"] for entry in logs)

    await by_hand(stage, Mirror.absorb)
    await export(stage)
    assert await stage.merged(number)
    assert public(stage, "show", "main:core/hotfix.py") == "x"


async def test_a_forbidden_word_stops_the_export_and_goes_out_folded_once_removed(scene):
    stage = await scene()
    number, before = await stage.open(), public(stage, "rev-parse", "main")
    stage.commit_internally({f"{FOLDER}/core/dot.py": f"# {SECRET}\n"}, "Tune dot")
    with capture_logs() as logs:
        await stage.approve(number)
    assert "Imported; it shows as merged after the next export. Delayed" in await stage.status(number)
    assert any(entry.get("kind") == "leak" and "core/dot.py" in entry["detail"] for entry in logs)
    async with aiohttp.ClientSession() as session, session.get(f"{stage.url}/metrics") as reply:
        metrics = await reply.text()
    assert 'pullwright_mirror_refusals_total{kind="leak"}' in metrics
    assert SECRET not in metrics

    stage.commit_internally({f"{FOLDER}/core/dot.py": "# tuned\n"}, "Mend dot")
    await export(stage)
    assert await stage.merged(number)
    assert public(stage, "rev-parse", "main^") == before

    stage.commit_internally({f"{FOLDER}/README.md": "New.\n"}, f"Prepare for {SECRET}")
    await export(stage)
    assert public(stage, "rev-parse", "main^") == before


async def test_a_protected_branch_delays_the_export_until_the_app_may_push(scene):
    stage = await scene()
    stage.github.protect(stage.repo, "main", ["nightly"])
    await stage.approve(number := await stage.open(), failing=True)
    await status_says(stage, number, "after the next export. Delayed")
    stage.github.protect(stage.repo, "main", ["nightly"], bypass=[stage.app])
    await export(stage)
    assert await stage.merged(number)
    assert_landed_once(stage)


@pytest.mark.parametrize("write", ["start", "report", "arrived"])
async def test_dying_between_two_steps_ends_in_one_import_and_one_export(scene, monkeypatch, write):
    stage = await scene()
    number = await stage.open()
    attempts = break_store(monkeypatch, landings, write)
    await stage.maintainer.review(stage.repo, number)
    await until(lambda: attempts)
    await stage.stop()
    monkeypatch.undo()
    await stage.start()
    assert await stage.merged(number)
    assert "Landed" in await stage.status(number)
    assert (await stage.states(number))[IMPORT] == "success"
    assert_landed_once(stage)


async def test_an_import_that_a_crash_left_unrecorded_is_not_lost_when_the_head_moves(scene, monkeypatch):
    stage = await scene()
    number = await stage.open()
    first, attempts = await stage.head(number), break_store(monkeypatch, landings, "report")
    await stage.maintainer.review(stage.repo, number)
    await until(lambda: attempts)
    await stage.stop()
    monkeypatch.undo()
    await stage.push(number, {"core/more.py": lines(3)})
    await stage.start()
    [told] = await stage.replies(number)
    assert f"{first} has landed" in told
    assert_landed_once(stage)


async def test_a_revert_in_the_middle_of_a_push_is_told_once_even_after_a_crash(scene, monkeypatch):
    stage = await scene()
    await stage.approve(number := await stage.open())
    imported, attempts = internal(stage, "rev-parse", "main"), break_store(monkeypatch, records, "send")
    stage.commit_internally({f"{FOLDER}/README.md": "Before.\n"})
    stage.commit_internally({f"{FOLDER}/core/new.py": None}, f"Undo it\n\nReverts {imported}")
    stage.commit_internally({f"{FOLDER}/README.md": "After.\n"})
    await export(stage, failing=True)
    await until(lambda: attempts)
    await stage.stop()
    monkeypatch.undo()
    stage.github.faults.fail("POST", "/comments$", after_effect=True)
    await stage.start()
    stage.commit_internally({f"{FOLDER}/README.md": "Later.\n"})
    await export(stage)
    [told] = await stage.replies(number)
    assert f"was reverted by {public(stage, 'rev-parse', 'main~2')}" in told
    assert "open a new one" in told


async def test_going_live_replays_no_old_revert_but_tells_of_a_new_one(scene):
    stage = await scene(start=False)
    for name in ("old", "new"):
        number = await stage.open({f"core/{name}.py": "x\n"}, settle=False)
        change = PullChange(number, await stage.head(number))
        await by_hand(stage, lambda mirror, change=change: mirror.import_pull(change))
    stage.commit_internally({f"{FOLDER}/core/old.py": None}, "Rollback of PR #1")
    assert len((await by_hand(stage, Mirror.export)).reverts) == 1
    stage.commit_internally({f"{FOLDER}/core/new.py": None}, "Rollback of PR #2")
    await stage.github.drain()
    await stage.start()
    assert [len(await stage.replies(number)) for number in (1, 2)] == [0, 1]
