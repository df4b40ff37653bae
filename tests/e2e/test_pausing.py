"""The stop button, the audit trail, and the mirror's status."""

import time
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from bot.mirror import Mirror
from bot.model.controls import Target
from bot.service.controls import mode_store
from bot.service.controls.pauses import switch
from bot.service.pulls import landings
from bot.service.runtime.leases import Lease, LeaseLost
from bot.service.sync import store as sync_store
from bot.service.sync.lookup import find_mirror
from bot.store import repos, tables, work_queue
from tests.support.controls import operate, trail
from tests.support.jobs import rules, summary
from tests.support.mirror_scene import SECRET, change_mirror_file, export, internal, public, scene
from tests.support.stage import FOLDER
from tests.support.waiting import until

__all__ = ["scene"]

REPO = "acme/library"
REASON = "Freeze | @admin <b>now</b>"
SHOWN = "Freeze ¦ @admin <b>now</b>`"


async def pause(stage, *what, **how):
    assert (operate(stage, "pause", *what, "--reason", REASON))["changed"]
    await stage.settle(**how)


async def resume(stage, *what):
    assert (operate(stage, "resume", *what))["changed"]
    await stage.settle()


def pause_after_the_last_decision(monkeypatch, target):
    start = landings.start

    def late(connection, *args):
        monkeypatch.undo()
        switch(connection, target, paused=True, actor="admin", now=datetime.now(UTC), reason=REASON)
        return start(connection, *args)

    monkeypatch.setattr(landings, "start", late)


async def status_of(stage):
    (status,) = await stage.service.db.run(sync_store.all_statuses)
    return status


async def test_a_paused_pool_and_a_late_pause_of_landing_hold_a_pull_request(stage, monkeypatch):
    await stage.set_up(rules({"test": {"run": "true"}}, review={"approvals": 1}, land={"via": "squash"}))
    await pause(stage, "pool", "here")
    number = await stage.open(author=stage.colleague, settle=False)
    await until_paused(stage, number)
    assert [run.state for run in await stage.runs(number)] == ["queued"]
    await resume(stage, "pool", "here")
    assert (await stage.states(number))["test"] == "success"
    await stage.wait()

    pause_after_the_last_decision(monkeypatch, Target("landing"))
    await stage.approve(number)
    assert not await stage.merged(number)
    assert f"`Landing is paused by the operator: {SHOWN}" in await stage.status(number)
    await resume(stage, "landing", "--all")
    assert await stage.merged(number)
    assert "paused" not in await stage.status(number)
    acts = [(entry["action"], entry["subject"]) for entry in trail(stage)]
    assert [act for act in acts if act != ("grant", "test")] == [
        ("pause", "pool here"),
        ("resume", "pool here"),
        ("grant", "approve"),
        ("pause", "landing (all)"),
        ("resume", "landing (all)"),
        ("merge", "main"),
    ]


async def until_paused(stage, number):
    async def said():
        check = (await stage.checks(number)).get("test")
        return check and SHOWN in summary(check)

    await until(said, "the check to give the reason")


async def test_a_paused_repository_gets_only_the_notice_and_catches_up_with_no_event(stage):
    await stage.set_up("review: {approvals: 1}\nland: {via: merge}")
    cleared, held = await stage.open(), await stage.open({"other.py": "x\n"})
    await pause(stage, "landing", REPO)
    await stage.approve(cleared)
    await stage.approve(held)
    since = len(stage.github.calls)
    await pause(stage, "repo", REPO.upper())
    await resume(stage, "landing", REPO)
    new, brief = await stage.open({"third.py": "x\n"}), await stage.open({"fourth.py": "x\n"})
    await stage.outsider.edit_pull(stage.repo, brief, state="closed")
    await stage.approve(new, stage.colleague)
    await stage.say(stage.maintainer, held, "/hold")
    await stage.stop()
    await stage.start()
    for number in (cleared, held, new):
        assert (await stage.status(number)).count(f"Pullwright is paused by the operator: `{SHOWN}") == 1
    assert ["is paused" in call.request["body"] for call in stage.writes(since)] == [True] * 4 + [False]
    assert new in [delivery["pull"] for delivery in operate(stage, "deliveries")]

    stage.github.faults.drop_webhooks()
    await resume(stage, "repo", REPO)
    assert [await stage.merged(number) for number in (cleared, held, new)] == [True, False, True]
    assert await stage.labels(new) == {"size:XS"}
    assert "paused" not in await stage.status(held) + await stage.status(new) + await stage.status(brief)


async def test_a_pause_leaves_no_comment_where_only_labels_wait(stage):
    await stage.set_up(None)
    await pause(stage, "repo", "--all")
    number = await stage.open()
    assert stage.writes() == []
    await resume(stage, "repo", "--all")
    assert (await stage.labels(number), await stage.status(number)) == ({"size:S"}, "")


async def test_an_import_stops_at_its_push_when_another_replica_puts_the_mirror_in_shadow(scene, monkeypatch):
    stage = await scene(settings={"poll_every": "1h"})
    number, before, start = await stage.open(), internal(stage, "rev-parse", "main"), landings.start

    def late(connection, repo_id, *args):
        mode_store.put(
            connection, repo_id, replace(mode_store.lock(connection, repo_id), held={"mirror": "shadow"})
        )
        return start(connection, repo_id, *args)

    monkeypatch.setattr(landings, "start", late)
    await stage.approve(number)
    assert [one.state for one in await stage.service.db.run(landings.for_pull, stage.repo.id, number)] == [
        "started"
    ]
    assert internal(stage, "rev-parse", "main") == before


async def test_each_direction_of_a_mirror_stops_alone_and_its_lag_shows(scene, monkeypatch):
    stage = await scene(settings={"poll_every": "1h"})
    number, before = await stage.open(), (internal(stage, "rev-parse", "main"), stage.repo.tip("main"))
    pause_after_the_last_decision(monkeypatch, Target("import", stage.repo.id))
    await stage.approve(number)
    assert internal(stage, "rev-parse", "main") == before[0]
    assert f"Imports are paused by the operator: {SHOWN}" in await stage.status(number)
    assert (await status_of(stage)).inward.behind == 1

    operate(stage, "pause", "export", REPO, "--reason", REASON)
    stage.commit_internally({f"{FOLDER}/corp/{SECRET}.py": "Does not count.\n"})
    stage.commit_internally({f"{FOLDER}/inside.py": "x\n"}, "Add a file")
    await resume(stage, "import", REPO)
    assert stage.repo.tip("main") == before[1]
    assert "Exports are paused" in await stage.status(number)
    status = await status_of(stage)
    assert (status.outward.behind, status.inward.behind, status.faults) == (2, 0, ())
    assert status.inward.carried_at
    assert status.outward.behind_since < stage.service.now()

    await resume(stage, "export", REPO)
    assert await stage.merged(number)
    assert (await status_of(stage)).outward.behind_since is None
    syncs = [(entry["action"], entry["commit"]) for entry in trail(stage, "import", "export")]
    exports = public(stage, "rev-list", "--first-parent", "--reverse", f"{before[1]}..main").split()
    assert syncs == [("import", await stage.head(number)), *(("export", commit) for commit in exports)]

    since = len(stage.github.git_calls)
    await export(stage)
    assert sum(call.path.endswith("/info/refs") for call in stage.github.git_calls[since:]) == 1

    stage.commit_internally({f"{FOLDER}/later.py": "x\n"})
    context = await stage.service.contexts.open(await stage.service.db.run(repos.find, stage.repo.id))
    mirrored = await find_mirror(context)
    (claim,), _ = await stage.service.db.run(lease_something)
    with Lease(claim, 30, time.monotonic() - 31).in_force(), pytest.raises(LeaseLost):
        await mirrored.run("main", Mirror.export)
    assert stage.repo.tip("main") == exports[-1]
    await stage.service.db.run(work_queue.release, claim, None)

    await mirrored.run("main", Mirror.export)
    await stage.settle()
    assert [entry["commit"] for entry in trail(stage, "export")] == [*exports, stage.repo.tip("main")]


def lease_something(connection):
    """The database still names this holder, so only the holder's own clock can stop the push."""
    work = {"generation": 1, "due_at": 0, "leased_until": 0, "failures": 0, "installation": 0}
    connection.execute(tables.work.insert().values(kind="pushed", repo_id=1, pull=0, **work))
    return work_queue.claim(connection, ["pushed"], "slow replica", 1)


async def test_a_mirror_in_shadow_pushes_nothing_and_still_shows_a_leak(scene):
    stage = await scene(
        settings={"poll_every": "1h", "export_pending": "refs/heads/public/*"},
        server={"modes": {REPO: "shadow"}},
    )
    before = public(stage, "for-each-ref")
    stage.commit_internally({f"{FOLDER}/pending.py": "x\n"}, branch="public/7")
    stage.commit_internally({f"{FOLDER}/fine.py": "x\n"})
    stage.commit_internally({f"{FOLDER}/oops.py": f"{SECRET}\n"})
    await export(stage)
    status = await status_of(stage)
    assert (status.outward.behind, status.outward.carried_at) == (2, None)
    assert ("oops.py" in status.leak.detail, "oops" in status.leak.public) == (True, False)
    assert public(stage, "for-each-ref") == before
    assert (stage.writes(), trail(stage, "export")) == ([], [])


async def test_following_a_public_source_is_paused_as_an_import_and_audited(scene):
    stage = await scene(settings={"poll_every": "1h"}, start=False)
    change_mirror_file(stage, source_of_truth="public", internal={"url": "internal.git", "path": "vendor"})
    await stage.start()
    await pause(stage, "import", "--all")
    commit = await stage.maintainer.push(stage.repo, "main", {"new.py": "x\n"})
    await stage.settle()
    assert "new.py" not in internal(stage, "ls-tree", "main:vendor")
    assert (await status_of(stage)).inward.behind == 1
    await resume(stage, "import", "--all")
    assert "new.py" in internal(stage, "ls-tree", "main:vendor")
    assert [entry["commit"] for entry in trail(stage, "import")][1:] == [commit]
