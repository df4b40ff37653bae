"""What is past keeping goes, and nothing else does."""

import fcntl
import os
import time
from datetime import timedelta

from sqlalchemy import func, select

from bot.git import Repository, caches
from bot.git.repository import locked
from bot.model.restores import Restore
from bot.service.app import old_rows
from bot.service.app.retention import prune_disk
from bot.service.runs import recovery
from bot.service.runs import store as run_store
from bot.store import tables, work_queue
from tests.support.jobs import Latch, branch_runs, counts, rules
from tests.support.waiting import until

DAY = 86400


def sizes(connection):
    known = tables.metadata.tables
    # Announcements last minutes by the database's own clock, and the heartbeat removes them.
    lasting = set(known) - {"announcements"}
    return {name: connection.scalar(select(func.count()).select_from(known[name])) for name in lasting}


async def prune_after(stage, days, **how):
    await stage.wait(days * DAY, **how)
    await stage.service.db.run(work_queue.make_due, work_queue.Key("prune"))
    stage.service.wake_workers()
    await stage.settle(**how)
    return await stage.service.db.run(sizes)


async def test_old_deliveries_and_runs_go_but_no_evidence_and_no_job_runs_again(stage, monkeypatch):
    monkeypatch.setattr(old_rows, "BATCH", 2)
    job = {"run": "true", "triggers": ["pull_request", "landed"]}
    server = {"keep_deliveries": "5d", "keep_history": "40d"}
    await stage.set_up(rules({"test": job}, land={"via": "squash"}, review={"approvals": 1}), server=server)
    waiting = await stage.open({"core/waits.py": "x\n"}, author=stage.colleague)
    await stage.approve(await stage.open(author=stage.colleague))
    before = await prune_after(stage, 4)
    assert (before["runs"], before["progress"], before["deliveries"] > 10) == (4, 2, True)

    await stage.say(stage.outsider, waiting, "A recent word.")
    assert await prune_after(stage, 2) == before | {"deliveries": 1}
    gone = {"deliveries": 0, "runs": 2, "bookings": 2, "trials": 2, "progress": 1}
    assert await prune_after(stage, 40) == before | gone
    await stage.look_again("pull", waiting)
    await stage.look_again("branch")
    assert ((await stage.service.db.run(sizes))["runs"], await counts(stage, waiting)) == (2, {"test": 1})


async def test_the_tip_is_not_tested_again_after_a_rerun_on_an_older_commit(stage):
    await stage.set_up(rules({"test": {"run": "true", "triggers": "landed"}}), server={"keep_history": "40d"})
    older = (await stage.checks(None, stage.repo.tip("main")))["test / landed"]["id"]
    await stage.maintainer.push(stage.repo, "main", {"README.md": "New.\n"})
    await stage.wait()
    await stage.maintainer.rerun_check(stage.repo, older)
    on_tip = await branch_runs(stage)
    await prune_after(stage, 41)
    await stage.look_again("branch")
    assert await branch_runs(stage) == on_tip


async def test_a_run_that_a_restore_left_in_doubt_is_given_up_after_a_day(stage):
    await stage.set_up(rules({"test": {"run": Latch(stage).script}}))
    number = await stage.open(author=stage.colleague, settle=False)
    db = stage.service.db
    await until(lambda: db.run(run_store.live), "the run")
    await stage.wait(60, runs=False)
    now = stage.service.now()
    await db.run(lambda one: one.execute(recovery.restores.insert().values(vars(Restore(now, now)))))
    await prune_after(stage, 1.1, runs=False)
    assert "cannot tell" in (await stage.runs(number))[0].cancelled


def age(path, days):
    os.utime(path, (time.time() - days * DAY,) * 2)


def test_only_clones_that_have_gone_unused_are_removed(tmp_path):
    names = ["clones/old", "clones/used", "jobs/sources/old", "mirrors/old/public", "mirrors/busy/public"]
    for name in names:
        age(Repository.create(tmp_path / f"{name}.git").path, 20)
    Repository.create(tmp_path / "clones/used.git")
    Repository.create(tmp_path / "mirrors/used/public.git")
    for name, days in {"old": 20, "busy": 20, "used": 1}.items():
        (tmp_path / "mirrors" / name / "lock").touch()
        age(tmp_path / "mirrors" / name / "lock", days)
    with locked(tmp_path / "mirrors/busy/lock", fcntl.LOCK_EX):
        assert prune_disk(tmp_path, timedelta(days=14)) == 3
    left = {str(path.parent.relative_to(tmp_path)) for path in tmp_path.rglob("HEAD")}
    assert left == {"clones/used.git", "mirrors/busy/public.git", "mirrors/used/public.git"}


def test_a_clone_in_use_lets_go_of_old_commits_but_for_the_newest_few(tmp_path, monkeypatch):
    monkeypatch.setattr(caches, "KEPT_COMMITS", 2)
    clone = Repository.create(tmp_path / "clones/1.git")
    tree = clone.line("mktree")
    for days in (1, 20, 30):
        date = {"GIT_COMMITTER_DATE": f"@{int(time.time()) - days * DAY} +0000"}
        clone.run("update-ref", f"refs/commits/{days}", clone.line("commit-tree", tree, "-m", "x", env=date))
    age(clone.path, 10)
    used = clone.path.stat().st_mtime
    prune_disk(tmp_path, timedelta(days=14))
    assert clone.line("for-each-ref", "--format=%(refname:lstrip=2)").split() == ["1", "20"]
    assert clone.path.stat().st_mtime == used


def test_a_damaged_clone_is_discarded_and_keeps_no_other_from_being_pruned(tmp_path):
    damaged = Repository.create(tmp_path / "clones/1.git").path
    (damaged / "refs/commits").mkdir()
    (damaged / "refs/commits/lost").write_text("1" * 40 + "\n")
    age(Repository.create(tmp_path / "jobs/sources/1.git").path, 20)
    assert prune_disk(tmp_path, timedelta(days=14)) == 2
    assert list(tmp_path.rglob("HEAD")) == []
