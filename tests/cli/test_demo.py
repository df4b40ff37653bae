import asyncio
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

from bot.git import Repository
from tests.support.browser import fetch, visiting
from tests.support.command import COMMAND, run
from tests.support.programs import program
from tests.support.waiting import until


def test_with_only_python_and_git_the_demo_plays_and_says_that_it_has_no_sandbox(tmp_path):
    (tools := tmp_path / "bin").mkdir()
    for name in ("git", "bash", "sh"):
        (tools / name).symlink_to(shutil.which(name))
    done = run("demo", "--json", "--dir", "out", cwd=tmp_path, env={"PATH": str(tools), "COLUMNS": "200"})
    assert "run unsandboxed" in done.stderr
    assert "assert 256.0 == 257" in done.stderr
    assert re.search(r"bench.py:smooth is [\d.]+% faster", done.stderr)
    outcome = json.loads(done.stdout)
    outsiders, insiders = outcome["pulls"]
    assert (outsiders["merged"], insiders["merged"]) == (True, True)
    assert outsiders["labels"] == ["comp:core", "ready to pull", "size:S"]
    assert outsiders["checks"] == dict.fromkeys(
        ("cla/pullwright", "tpu-tests", "import/pullwright"), "success"
    )
    public, internal = (Repository(Path(outcome[side])) for side in ("public", "internal"))
    assert public.resolve("main~2^2") == outsiders["head"]
    inside = internal.read("main", "third_party/tinyops/tinyops/__init__.py")
    assert b"preferred_element_type" in inside
    assert b"corp.example" in inside
    assert b"corp.example" not in public.run("log", "--all", "-p")


async def test_the_commands_that_keep_prints_work_as_typed(tmp_path):
    program("curl"), program("bwrap")
    demo = await asyncio.create_subprocess_exec(
        *COMMAND, "demo", "--keep", "--dir", tmp_path, stdout=subprocess.PIPE
    )
    try:
        told = (await demo.stdout.readuntil(b"server.log.")).decode()
        assert "unsandboxed" not in told
        dashboard = SimpleNamespace(url=re.search(r"The dashboard is at (\S+)/", told)[1])
        async with visiting(dashboard, SimpleNamespace(login="operator")) as admin:
            assert "On hold" in (await fetch(admin, f"{dashboard.url}/repos/acme/kernels")).page
            assert "it changes only constants" in (await fetch(admin, f"{dashboard.url}/admin/audit")).page
        script = told.partition("In another terminal:")[2].rpartition("The server's log")[0]
        path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        await asyncio.to_thread(subprocess.run, ["bash", "-ec", script], env=os.environ | path, check=True)
        [public] = filter(_is_the_library, tmp_path.glob("pullwright-demo/github/**/*.git"))
        number = re.search(r"/pulls/(\d+)/reviews", script)[1]
        await until(
            lambda: (
                Repository(public).resolve("main^2") == Repository(public).resolve(f"refs/pull/{number}/head")
            )
        )
    finally:
        demo.terminate()
    assert await demo.wait() == 0


def _is_the_library(path):
    """The story's repository, not a fork of it, nor one that only fills the dashboard."""
    git = Repository(path)
    return git.resolve("refs/pull/1/head") is not None and b"tinyops" in git.run("ls-tree", "main")
