import asyncio
import sys

import pytest

from bot.git import GitError, Repository, processes
from tests.support.stalled import Stalled
from tests.support.waiting import until


def through_git(repository, script):
    return repository.attempt("-c", f"alias.script=!{script}", "script")


async def test_a_stopping_server_ends_even_a_stubborn_child_of_git_and_starts_no_more(tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "GRACE_SECONDS", 0)
    repository = Repository.create(tmp_path / "clone.git")
    with processes.supervised() as end_programs:
        stubborn = f"trap '' TERM; touch {tmp_path}/begun; sleep 300"
        hung = asyncio.create_task(asyncio.to_thread(through_git, repository, stubborn))
        await until((tmp_path / "begun").exists)
        end_programs()
        with pytest.raises(processes.ServerStopping):
            await asyncio.wait_for(hung, 60)
        with pytest.raises(processes.ServerStopping):
            through_git(repository, "sleep 300")
    assert through_git(repository, "exit 3").returncode == 3


def test_a_git_that_was_killed_has_not_said_no(tmp_path):
    killed = tmp_path / "git"
    killed.write_text("#!/bin/sh\nkill -KILL $$\n")
    killed.chmod(0o755)
    with pytest.raises(GitError, match="git merge-base was killed by signal 9"):
        Repository(tmp_path).attempt("merge-base", "--is-ancestor", "a", "b", env={"PATH": str(tmp_path)})


PUSHING_SERVER = """
import sys
from bot.git import Repository, processes
processes.GRACE_SECONDS = 0
with processes.supervised(), processes.tethered():
    Repository(sys.argv[1]).run("push", sys.argv[2], sys.argv[3] + ":refs/heads/main")
"""


async def test_a_push_does_not_outlive_a_server_that_is_killed(tmp_path):
    ours, theirs = (Repository.create(tmp_path / name) for name in ("ours.git", "theirs.git"))
    commit = ours.line("commit-tree", ours.line("mktree"), "-m", "Change things")
    with Stalled(tmp_path) as stalled:
        stalled.script = f"trap '' TERM; {stalled.script}"
        stalled.on_push_to(theirs.path)
        server = await asyncio.create_subprocess_exec(
            sys.executable, "-c", PUSHING_SERVER, ours.path, theirs.path, commit
        )
        await until(stalled.has_begun, "the push to begin")
        assert not stalled.has_ended()
        server.kill()
        await server.wait()
        await until(stalled.has_ended, "the push to end")
    assert theirs.resolve("main") is None
